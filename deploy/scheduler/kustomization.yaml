# A second kube-scheduler, named numaledger, with the extender beside it. See docs/scheduler.md.
# Its namespace comes from ../record, so apply ../enforce first, or list both in one kustomization.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - account.yaml
  - vetoes.yaml
  - deployment.yaml
configMapGenerator:
  - name: numaledger-scheduler-config
    namespace: numaledger
    files: [config.yaml]
