package input

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/admin"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/plan"
)

// IsPackage reports whether the reader starts as the tarball from "pyflyte package" does. It consumes nothing.
func IsPackage(reader *bufio.Reader) bool {
	gzipMagic := []byte{0x1f, 0x8b}
	start, _ := reader.Peek(len(gzipMagic)) // whoever reads next meets the error
	return bytes.Equal(start, gzipMagic)
}

// Package reads the tarball from "pyflyte package", and returns its distributed tasks in the order of their names.
// It is an error to have none. The source code in a fast package is passed over, whatever its size.
func Package(reader io.Reader) ([]*core.TaskTemplate, error) {
	unzipped, err := gzip.NewReader(reader)
	if err != nil {
		return nil, errNotPackage(err)
	}
	tasks := packagedTasks{budget: newBudget(taskLimit)}
	if err := tasks.addAll(tar.NewReader(unzipped)); err != nil {
		return nil, err
	}
	// The checksum comes after the archive's last member.
	if _, err := io.Copy(io.Discard, unzipped); err != nil { //nolint:gosec // nothing is kept
		return nil, errNotPackage(err)
	}
	return tasks.result()
}

func errNotPackage(cause error) error {
	return fmt.Errorf("it is compressed, but is not a whole tarball from pyflyte package: %w", cause)
}

type packagedTasks struct {
	distributed []*core.TaskTemplate
	others      int
	budget      *budget
}

func (p *packagedTasks) addAll(archive *tar.Reader) error {
	for {
		member, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return errNotPackage(err)
		}
		if !holdsTask(member.Name) {
			continue
		}
		if err := p.add(archive); err != nil {
			return fmt.Errorf("%q: %w", member.Name, err)
		}
	}
}

// holdsTask goes by the resource type that flytekit ends a name with. The tar of macOS adds a "._" twin to a file.
func holdsTask(name string) bool {
	return strings.HasSuffix(name, fmt.Sprintf("_%d.pb", core.ResourceType_TASK)) && !strings.HasPrefix(path.Base(name), "._")
}

func (p *packagedTasks) add(member io.Reader) error {
	content, err := taskLimit.read(member)
	if err != nil {
		return err
	}
	spec := &admin.TaskSpec{}
	if err := protoOptions.Unmarshal(content, spec); err != nil {
		return fmt.Errorf("it is not a TaskSpec: %w", err)
	}
	template := spec.GetTemplate()
	if !isDistributed(template) {
		p.others++
		return nil
	}
	p.distributed = append(p.distributed, template)
	return p.budget.spend(protoEntries(template.ProtoReflect()), len(content))
}

func isDistributed(template *core.TaskTemplate) bool {
	return template.GetType() == plan.TypePyTorch || template.GetType() == plan.TypeMPI
}

func (p *packagedTasks) result() ([]*core.TaskTemplate, error) {
	switch {
	case len(p.distributed) > 0:
		slices.SortStableFunc(p.distributed, func(a, b *core.TaskTemplate) int { return cmp.Compare(a.GetId().GetName(), b.GetId().GetName()) })
		return p.distributed, nil
	case p.others > 0:
		return nil, fmt.Errorf("it has no distributed task, of type %s or %s (tasks of other types: %d); "+
			"note that flytekit makes a plain task of Elastic(nnodes=1)", plan.TypePyTorch, plan.TypeMPI, p.others)
	default:
		return nil, errors.New("it holds no tasks; give it the tarball that pyflyte package writes, such as flyte-package.tgz")
	}
}
