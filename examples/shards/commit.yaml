# Run this after the Job in shards.yaml has completed. The layers are in the mirror by then, so this run only
# writes the image manifests and tags, and publishes the release.
apiVersion: batch/v1
kind: Job
metadata:
  name: relmirror-commit
spec:
  backoffLimit: 2
  podFailurePolicy:
    rules:
      # Do not retry after bad input (2) or findings (3): the result would be the same.
      - action: FailJob
        onExitCodes: {operator: In, values: [2, 3]}
  template:
    metadata:
      labels: {app.kubernetes.io/name: relmirror}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: sync
          image: mirror.example/tools/relmirror:latest
          args: [sync, --lock=/etc/lock/lock.json.gz, --publish=$(VERSION), --out=/work/out]
          env:
            - {name: RELMIRROR_CONFIG, value: /etc/relmirror/relmirror.yaml}
            - {name: RELMIRROR_AUTHFILE, value: /etc/auth/.dockerconfigjson}
            - {name: RELMIRROR_LOG_FORMAT, value: json}
            - name: VERSION
              valueFrom: {configMapKeyRef: {name: relmirror-lock, key: version}}
          envFrom:
            - configMapRef: {name: relmirror-env, optional: true}
          volumeMounts:
            - {name: config, mountPath: /etc/relmirror}
            - {name: auth, mountPath: /etc/auth}
            - {name: lock, mountPath: /etc/lock}
            - {name: work, mountPath: /work}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      imagePullSecrets:
        - name: relmirror-auth
      volumes:
        - {name: config, configMap: {name: relmirror}}
        - {name: auth, secret: {secretName: relmirror-auth}}
        - {name: lock, configMap: {name: relmirror-lock}}
        - {name: work, emptyDir: {}}
