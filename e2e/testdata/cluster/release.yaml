# Each object spells something in a way that the server does not keep.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop, annotations: {}, creationTimestamp: null}
spec:
  paused: no
  minReadySeconds: 0
  strategy: {}
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}, creationTimestamp: null}
    spec:
      shareProcessNamespace: false
      hostNetwork: false
      serviceAccount: web
      nodeSelector: {}
      tolerations: []
      dnsPolicy: ""
      initContainers:
      - {name: prepare, image: "mirror.test/acme/app:1", imagePullPolicy: "", resources: {}, args: }
      containers:
      - name: web
        image: mirror.test/acme/app:1
        securityContext: {privileged: false, runAsUser: 0, capabilities: {add: [], drop: [ALL]}}
        ports: [{containerPort: 53, protocol: UDP, name: udp}, {containerPort: 53, name: tcp, hostPort: 0}]
        env:
        - {name: EMPTY, value: ""}
        - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
        - {name: CPU, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: 1000m}}}
        resources:
          limits: {cpu: 1000m, memory: 1024Mi, ephemeral-storage: 1e9}
          requests: {cpu: 0.0005, memory: 0.5Gi, ephemeral-storage: 0}
        readinessProbe: {httpGet: {port: 53}, initialDelaySeconds: 0, timeoutSeconds: 0}
        volumeMounts: [{name: scratch, mountPath: /tmp, readOnly: false}]
      volumes:
      - {name: scratch, emptyDir: {}}
      - {name: host, hostPath: {path: /var}}
      - {name: settings, configMap: {name: settings, defaultMode: 0644}}
      - {name: token, projected: {sources: [{serviceAccountToken: {path: token}}]}}
status: {}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, namespace: shop}
spec:
  replicas: 0
  serviceName: db
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec: {containers: [{name: db, image: "mirror.test/acme/app:1"}]}
  volumeClaimTemplates:
  - metadata: {name: data}
    spec: {accessModes: [ReadWriteOnce], storageClassName: "", resources: {requests: {storage: 2048Mi}}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly, namespace: shop}
spec:
  schedule: 0 2 * * *
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: job, image: "mirror.test/acme/app:1"}]}}}}
---
apiVersion: v1
kind: Pod
metadata: {name: homeless}
spec:
  tolerations: [{key: gpu, operator: Exists}]
  containers: [{name: app, image: "mirror.test/acme/app:1"}]
---
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Service
  metadata: {name: web, namespace: shop}
  spec: {type: NodePort, clusterIP: "", sessionAffinityConfig: {}, ports: [{name: tcp, port: 53, nodePort: 0}, {name: udp, port: 53, protocol: UDP, targetPort: udp}]}
- apiVersion: v1
  kind: ConfigMap
  metadata: {name: settings, namespace: shop}
  data: {empty: "", script: "a < b && c\n"}
  binaryData:
    blob: |
      AAEC
      AwQF
- apiVersion: v1
  kind: Secret
  metadata: {name: settings, namespace: shop}
  stringData: {image: "quay.io/acme/in-secret:1"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: pod-reader, namespace: ignored}
rules: [{apiGroups: [""], resources: [pods], verbs: [list]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: guest}
roleRef: {apiGroup: "", kind: ClusterRole, name: pod-reader}
subjects: [{kind: User, name: guest, apiGroup: ""}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: open, namespace: shop}
spec: {podSelector: {}, ingress: [{}], egress: [], policyTypes: []}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data, namespace: shop}
spec: {accessModes: [ReadWriteOnce], dataSource: {}, resources: {requests: {storage: 1000M}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web, namespace: shop}
spec: {maxUnavailable: 0, selector: {}}
---
apiVersion: autoscaling/v1
kind: HorizontalPodAutoscaler
metadata: {name: web, namespace: shop}
spec: {maxReplicas: 3, targetCPUUtilizationPercentage: 50, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: db, namespace: shop}
spec: {maxReplicas: 3, metrics: [], scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: db}}
---
apiVersion: acme.test/v1
kind: Cache
metadata: {name: main, namespace: shop}
spec: {image: "mirror.test/acme/app:1", shared: false, ratio: 1.0, peers: [{host: a}, {host: b}]}
