package image

import (
	"encoding/pem"
	"path/filepath"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// programs are those of Flyte's own propeller image, and ours.
var programs = []string{"flytepropeller", "flytepropeller-manager", "kubectl-flyte", "flyte-elastic", "flyte-elastic-runtime"}

// Propeller describes the stand-in for Flyte's propeller image. The folder holds what `go build -o FOLDER/ ./cmd/...`
// makes for Linux. The image has no C library, so the programs must be built with CGO_ENABLED=0.
func Propeller(name, folder string) Image {
	files := []File{
		Folder("bin", 0o755),
		Folder("tmp", 0o1777),
		Folder("etc", 0o755),
		Text("etc/passwd", 0o644, "root:x:0:0::/tmp:\nnobody:x:65534:65534::/tmp:\n"),
		Text("etc/group", 0o644, "root:x:0:\nnobody:x:65534:\n"),
		Text("etc/nsswitch.conf", 0o644, "hosts: files dns\n"),
		Folder("etc/ssl", 0o755),
		Folder("etc/ssl/certs", 0o755),
		Text("etc/ssl/certs/ca-certificates.crt", 0o644, rootCertificates()),
	}
	for _, program := range programs {
		files = append(files, Program("bin/"+program, filepath.Join(folder, program)))
	}
	return Image{Name: name, Files: files, Config: v1.Config{
		// A number, because a kubelet cannot check a name against runAsNonRoot.
		User: "65534:65534",
		Env:  []string{"PATH=/usr/local/bin:/usr/bin:/bin", "HOME=/tmp"},
		Cmd:  []string{"flytepropeller"},
	}}
}

// rootCertificates returns Mozilla's roots as PEM, less those trusted only on a condition, which PEM cannot state.
func rootCertificates() string {
	var text strings.Builder
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			text.Write(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate}))
		}
	}
	return text.String()
}
