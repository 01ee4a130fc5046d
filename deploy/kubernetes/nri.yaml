# For a GPU Operator with `cdi.nriPluginEnabled`, which makes no RuntimeClass. kustomization.yaml turns this on.
# Its toolkit must have our namespace in NRI_MANAGEMENT_CDI_DEVICE_NAMESPACES.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: gputally
spec:
  template:
    metadata:
      annotations:
        nvidia.cdi.k8s.io/container.exporter: management.nvidia.com/gpu=all
    spec:
      runtimeClassName: null
