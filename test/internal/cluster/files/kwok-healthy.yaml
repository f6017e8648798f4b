# With no stages of its own, kwok shows each pod as Running until it is deleted.
apiVersion: config.kwok.x-k8s.io/v1alpha1
kind: KwokConfiguration
