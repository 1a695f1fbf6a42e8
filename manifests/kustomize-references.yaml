# The selectors that leave out our own namespace name it in a list, where Kustomize does not look by itself. Declared as
# references to the Namespace object, they follow its name. Unlike `replacements`, this also holds in an overlay.
nameReference:
  - kind: Namespace
    fieldSpecs:
      - kind: MutatingWebhookConfiguration
        path: webhooks/namespaceSelector/matchExpressions/values
      - kind: ValidatingAdmissionPolicy
        path: spec/matchConstraints/namespaceSelector/matchExpressions/values
