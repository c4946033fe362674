# Four pods each copy a share of the layers, and publish nothing. Run commit.yaml when they have finished.
# docs/scheduled-refresh.md shows how to create the ConfigMaps and the Secret that they need.
apiVersion: batch/v1
kind: Job
metadata:
  name: relmirror-shards
spec:
  completionMode: Indexed
  # For another number of shards, change these two and --shard.
  completions: 4
  parallelism: 4
  # A shard that failed starts again, and skips the blobs that it has copied.
  backoffLimitPerIndex: 3
  podFailurePolicy:
    rules:
      # Do not retry after bad usage or input: the result would be the same.
      - action: FailJob
        onExitCodes: {operator: In, values: [2]}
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
      # Spread the pods over the nodes, so that each has a network link to itself.
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: relmirror}
      containers:
        - name: sync
          image: mirror.example/tools/relmirror:latest
          args: [sync, --lock=/etc/lock/lock.json.gz, --shard=$(JOB_COMPLETION_INDEX)/4]
          env:
            - {name: RELMIRROR_CONFIG, value: /etc/relmirror/relmirror.yaml}
            - {name: RELMIRROR_AUTHFILE, value: /etc/auth/.dockerconfigjson}
            - {name: RELMIRROR_LOG_FORMAT, value: json}
          envFrom:
            - configMapRef: {name: relmirror-env, optional: true}
          volumeMounts:
            - {name: config, mountPath: /etc/relmirror}
            - {name: auth, mountPath: /etc/auth}
            - {name: lock, mountPath: /etc/lock}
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
