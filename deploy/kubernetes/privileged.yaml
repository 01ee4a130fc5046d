# For nodes with MIG or with AMD cards, whose devices are closed to other pods. kustomization.yaml turns this on.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: gputally
spec:
  template:
    spec:
      containers:
        - name: exporter
          securityContext: {privileged: true, allowPrivilegeEscalation: true}
