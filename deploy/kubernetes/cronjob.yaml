apiVersion: batch/v1
kind: CronJob
metadata:
  name: gputally-export
spec:
  # Each run does only what is missing, so it runs hourly, whatever the report's time zone.
  schedule: "20 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          securityContext: {runAsNonRoot: true, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
          containers:
            - name: export
              image: gputally:0.1.0
              args: [export]
              env:
                - name: HF_TOKEN
                  valueFrom:
                    secretKeyRef: {name: gputally, key: hf-token, optional: true}
              resources:
                requests: {cpu: 100m, memory: 256Mi}
                limits: {memory: 2Gi}
              securityContext:
                readOnlyRootFilesystem: true
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: archive, mountPath: /var/lib/gputally}
                - {name: config, mountPath: /etc/gputally, readOnly: true}
                - {name: scratch, mountPath: /tmp}
          volumes:
            - name: archive
              persistentVolumeClaim: {claimName: gputally-archive}
            - name: config
              configMap: {name: gputally}
            - name: scratch
              emptyDir: {}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: gputally-archive
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 10Gi}
