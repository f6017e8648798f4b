// Package manual keeps the tables in docs/ equal to the code.
package manual

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/plan"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/outcome"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

// table returns the rows of the table whose first heading is given.
func table(t *testing.T, page, heading string) (rows [][]string) {
	_, rest, found := strings.Cut(string(fixtures.Read(t, "docs", page)), "\n| "+heading+" |")
	require.True(t, found)
	body, _, _ := strings.Cut(rest, "\n\n")
	for _, line := range strings.Split(strings.TrimSpace(body), "\n")[2:] {
		rows = append(rows, strings.Split(strings.Trim(line, "| "), " | "))
	}
	return rows
}

var literal = regexp.MustCompile("`([^`]+)`")

func TestTheOptionTable(t *testing.T) {
	var names []string
	for _, row := range append(table(t, "options.md", "Option"), table(t, "without-runtime.md", "Option")...) {
		name := strings.Trim(row[0], "`")
		names = append(names, name)
		for _, value := range literal.FindAllStringSubmatch(row[1]+row[2], -1) {
			require.NoError(t, plan.CheckDefaults(map[string]string{name: strings.Replace(value[1], "HOST:PORT", "etcd:2379", 1)}))
		}
		if err := plan.CheckDefaults(map[string]string{name: "? ?"}); strings.Contains(err.Error(), "must be one of") {
			_, choices, _ := strings.Cut(strings.ReplaceAll(err.Error(), "or ", ""), "must be one of ")
			require.Equal(t, choices, strings.ReplaceAll(row[2], "`", ""))
		}
		// Setting the documented default changes nothing.
		if value := literal.FindStringSubmatch(row[1]); value != nil {
			require.Equal(t, fixtures.Object(t, fixtures.Template(t, "elastic-2-defaults")).GetAnnotations(),
				fixtures.Object(t, fixtures.Template(t, "elastic-2-defaults", fixtures.Options(name+"="+value[1]))).GetAnnotations())
		}
		require.Regexp(t, "(?m)^ +(# )?"+name+": ", string(fixtures.Read(t, "config", "example.yaml")))
	}
	require.ElementsMatch(t, plan.OptionNames(), names)
}

func TestTheErrorTable(t *testing.T) {
	var want, got [][]string
	for _, m := range outcome.Meanings {
		want = append(want, []string{fmt.Sprintf("`%s`", m.Code), m.Kind.String(), map[bool]string{true: "yes", false: "no"}[m.Retryable], m.Advice})
	}
	for _, row := range table(t, "errors.md", "Code") {
		got = append(got, slices.Delete(row, 3, 4))
	}
	require.Equal(t, want, got)
}

var (
	localLink = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`)
	title     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	unlinked  = regexp.MustCompile(`[^\w -]`)
)

func anchors(text []byte) (all []string) {
	for _, found := range title.FindAllSubmatch(text, -1) {
		all = append(all, strings.ReplaceAll(strings.ToLower(unlinked.ReplaceAllString(string(found[1]), "")), " ", "-"))
	}
	return all
}

func TestLinksLeadSomewhere(t *testing.T) {
	pages, err := filepath.Glob(fixtures.Path("docs", "*.md"))
	require.NoError(t, err)
	for _, page := range append(pages, fixtures.Path("README.md")) {
		text, err := os.ReadFile(page)
		require.NoError(t, err)
		for _, link := range localLink.FindAllStringSubmatch(string(text), -1) {
			target, err := os.ReadFile(filepath.Join(filepath.Dir(page), cmp.Or(link[1], filepath.Base(page))))
			require.NoError(t, err, page)
			if link[2] != "" {
				require.Contains(t, anchors(target), link[2], "%s in %s", link[0], page)
			}
		}
	}
}
