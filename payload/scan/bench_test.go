package scan_test

import (
	"bytes"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"testing"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan"
)

const workload = `---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: service-%[1]d
  namespace: shop
  labels:
    app.kubernetes.io/name: service-%[1]d
    app.kubernetes.io/part-of: shop
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: service-%[1]d
  template:
    metadata:
      labels:
        app.kubernetes.io/name: service-%[1]d
    spec:
      serviceAccountName: service-%[1]d
      containers:
        - name: service
          image: quay.io/shop/service-%[2]d:v1.4.2
          args:
            - --listen=0.0.0.0:8080
            - --config=/etc/service/config.yaml
          env:
            - name: DATABASE_URL
              value: postgres://db.shop.svc:5432/shop
            - name: WORKER_IMAGE
              value: quay.io/shop/worker:v1.4.2
          ports:
            - name: http
              containerPort: 8080
          resources:
            requests:
              cpu: 100m
              memory: 128Mi
          volumeMounts:
            - name: config
              mountPath: /etc/service
      volumes:
        - name: config
          configMap:
            name: service-%[1]d
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: service-%[1]d
  namespace: shop
data:
  config.yaml: |
    cache: redis:6379
    log:
      level: info
`

// BenchmarkScan lists one file of small objects, the slowest shape per byte. peak-MB is the process's
// peak so far, input included, so run one size at a time for it.
func BenchmarkScan(b *testing.B) {
	for _, megabytes := range []int{10, 100} {
		b.Run(fmt.Sprint(megabytes, "MB"), func(b *testing.B) {
			text := bytes.NewBuffer(make([]byte, 0, megabytes*1e6+2*len(workload)))
			for i := 0; text.Len() < megabytes*1e6; i++ {
				fmt.Fprintf(text, workload, i, i%500)
			}
			docs := []payload.Document{{Path: "all.yaml", Data: text.Bytes()}}
			b.SetBytes(int64(text.Len()))
			for b.Loop() {
				if n := len(mustScan(b, docs, scan.Options{}).Images()); n != 501 {
					b.Fatalf("%d images", n)
				}
			}
			status, _ := os.ReadFile("/proc/self/status") // Only Linux has it.
			if m := regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status); m != nil {
				kibibytes, _ := strconv.ParseFloat(string(m[1]), 64)
				b.ReportMetric(kibibytes*1024/1e6, "peak-MB")
			}
		})
	}
}
