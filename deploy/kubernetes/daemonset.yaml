apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: gputally
  labels: {app.kubernetes.io/name: gputally}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: gputally}
  template:
    metadata:
      labels: {app.kubernetes.io/name: gputally}
    spec:
      # The GPU Operator pauses this label to upgrade a driver or change MIG, and waits for this pod to end.
      # docs/reference/deploy.md has the label for operators before 26.7, for their other modes, and for other vendors.
      nodeSelector: {nvidia.com/gpu.deploy.client: "true"}
      runtimeClassName: nvidia
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists}
      hostPID: true # the driver names processes by the host's ids
      automountServiceAccountToken: false
      containers:
        - name: exporter
          image: gputally:0.1.0
          args: [serve, --web.listen-address, ":10476"]
          ports:
            - {name: metrics, containerPort: 10476}
          # By port, since a web configuration would put the health route behind its password too.
          readinessProbe:
            tcpSocket: {port: metrics}
          livenessProbe:
            tcpSocket: {port: metrics}
            initialDelaySeconds: 30
          resources:
            requests: {cpu: 10m, memory: 64Mi}
            limits: {memory: 256Mi}
          securityContext:
            runAsUser: 0 # the kubelet's socket belongs to root
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            seccompProfile: {type: RuntimeDefault}
            capabilities:
              drop: [ALL]
              add: [DAC_READ_SEARCH, SYS_PTRACE]
          volumeMounts:
            - {name: state, mountPath: /var/lib/gputally}
            - {name: config, mountPath: /etc/gputally, readOnly: true}
            - {name: pod-resources, mountPath: /var/lib/kubelet/pod-resources, readOnly: true}
            - {name: pod-logs, mountPath: /var/log/pods, readOnly: true}
      volumes:
        - name: state # on the node, so that the counters outlive the pod
          hostPath: {path: /var/lib/gputally, type: DirectoryOrCreate}
        - name: config
          configMap: {name: gputally}
        - name: pod-resources
          hostPath: {path: /var/lib/kubelet/pod-resources, type: Directory}
        - name: pod-logs
          hostPath: {path: /var/log/pods, type: Directory}
