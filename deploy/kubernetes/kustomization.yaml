# kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: monitoring
resources:
  - daemonset.yaml
  - servicemonitor.yaml
  - prometheusrule.yaml
  - cronjob.yaml
patches:
  # - path: nri.yaml
  # - path: privileged.yaml
configMapGenerator:
  - name: gputally
    files: [config.yml]
images:
  # Build deploy/Dockerfile, push it to your registry, and name it here.
  - name: gputally
    newName: registry.example.com/gputally
