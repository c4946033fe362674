# Needs the ConfigMap relmirror, with the key relmirror.yaml, and the pull secret relmirror-auth.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: relmirror
spec:
  schedule: "0 2 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            seccompProfile: {type: RuntimeDefault}
          # sync is an init container, so that prune starts only if it succeeded. To keep the images that clusters
          # still use, mount a kubeconfig in the prune container and set kubernetes.protectClusters in relmirror.yaml.
          initContainers:
            - name: sync
              image: &image mirror.example/tools/relmirror:latest
              args: [sync, --publish=$(POD_NAME), --out=/work/out]
              env: &env
                - {name: RELMIRROR_CONFIG, value: /etc/relmirror/relmirror.yaml}
                - {name: RELMIRROR_AUTHFILE, value: /etc/auth/.dockerconfigjson}
                - {name: RELMIRROR_LOG_FORMAT, value: json}
                - name: POD_NAME
                  valueFrom: {fieldRef: {fieldPath: metadata.name}}
              envFrom: &optional
                - configMapRef: {name: relmirror-env, optional: true}
              volumeMounts: &mounts
                - {name: config, mountPath: /etc/relmirror}
                - {name: auth, mountPath: /etc/auth}
                - {name: work, mountPath: /work}
              resources: &resources
                requests: {cpu: 500m, memory: 256Mi}
              securityContext: &locked
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
          containers:
            - name: prune
              image: *image
              args: [prune, --keep=14, --yes]
              env: *env
              envFrom: *optional
              volumeMounts: *mounts
              resources: *resources
              securityContext: *locked
          imagePullSecrets:
            - name: relmirror-auth
          volumes:
            - {name: config, configMap: {name: relmirror}}
            - {name: auth, secret: {secretName: relmirror-auth}}
            - {name: work, emptyDir: {}}
