apiVersion: v1
kind: Service
metadata:
  name: gputally
  labels: {app.kubernetes.io/name: gputally}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: gputally}
  ports:
    - {name: metrics, port: 10476, targetPort: metrics}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: gputally
  labels: {app.kubernetes.io/name: gputally}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: gputally}
  endpoints:
    - port: metrics
      interval: 15s
      # The counters belong to the node, so their series must not change when the pod is replaced.
      relabelings:
        - {sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: instance}
        - {action: labeldrop, regex: pod}
