apiVersion: v1
kind: Pod
metadata:
  name: {{ .Release.Name }}
spec:
  containers:
  - name: cache
    image: {{ .Values.image }}
    args: [--size, {{ .Values.size }}]
