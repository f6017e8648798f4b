// Package mocks holds generated gomock stand-ins for the Kubernetes clients that propeller gives a plugin.
package mocks

import _ "github.com/golang/mock/mockgen/model" // the program that mockgen builds must find it in this module

//go:generate go tool -modfile ../boilerplate/tools/go.mod mockgen -package mocks -destination client.go sigs.k8s.io/controller-runtime/pkg/client Client,SubResourceWriter
//go:generate go tool -modfile ../boilerplate/tools/go.mod mockgen -package mocks -destination kube_client.go github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core KubeClient
