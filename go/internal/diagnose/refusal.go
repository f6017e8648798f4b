// Package diagnose finds the cause in the text that other programs print. It does no I/O.
package diagnose

import "regexp"

// Refusal is why the API server will not create an object.
type Refusal uint8

// The refusals.
const (
	// NoRefusal is also the answer of an API server or a webhook that is failing.
	NoRefusal Refusal = iota
	// OverQuota passes when the quota has room, or has been counted.
	OverQuota
	// NamespaceNotReady passes within moments in a namespace that is being set up, and otherwise never.
	NamespaceNotReady
	// CreatorLacksRight is the fault of whoever installed the operator or propeller.
	CreatorLacksRight
	// AgainstRules is for an object that has to change.
	AgainstRules
)

var refusals = table[Refusal]{
	{regexp.MustCompile(`exceeded quota|status unknown for quota`), OverQuota},
	{regexp.MustCompile(`etcdserver:|failed calling webhook|not yet ready to handle request|the object has been modified|resource quota evaluation timed out|context deadline exceeded`), NoRefusal},
	{regexp.MustCompile(`User "[^"]*" cannot \w+ resource|can't set finalizers on`), CreatorLacksRight},
	{regexp.MustCompile(`error looking up service account|No API token found for service account`), NamespaceNotReady},
	{regexp.MustCompile(`is forbidden|denied|is invalid`), AgainstRules},
}

// ReadRefusal classifies the API server's answer to a create.
func ReadRefusal(answer string) Refusal {
	refusal, _ := refusals.lookUp(answer)
	return refusal
}
