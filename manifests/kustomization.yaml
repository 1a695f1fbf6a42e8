# Change `namespace` here, or set it in an overlay that lists this folder under `resources`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: nvlink-webhook
resources:
  - install.yaml
configurations:
  - kustomize-references.yaml
