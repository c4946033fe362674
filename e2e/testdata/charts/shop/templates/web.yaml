apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  annotations:
    shop.example/kubernetes: {{ .Capabilities.KubeVersion.Minor | quote }}
spec:
  template:
    spec:
      containers:
      - name: web
        {{- with .Values.image }}
        image: {{ .registry }}/{{ .repository }}:{{ .tag | default $.Chart.AppVersion }}{{ with .digest }}@{{ . }}{{ end }}
        {{- end }}
        args:
        - --greeting={{ .Values.greeting }}
        - --worker-image={{ .Values.workerImage }}
