apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: {{ .Values.replicas }}
  template:
    spec:
      containers:
      - name: storefront
        image: {{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
      {{- if .Values.metrics.enabled }}
      - name: exporter
        image: {{ .Values.metrics.image.repository }}:{{ .Values.metrics.image.tag }}
      {{- end }}
