package narrate_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/diagnose"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/narrate"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/rules"
)

func TestAMessageIsOnePlainLineAndThenTheEndOfItsDetail(t *testing.T) {
	const headline = "Pod p on node n failed: ValueError: no labels"
	long := strings.Repeat("x", 6000)
	for name, c := range map[string]struct{ summary, detail, want string }{
		"a traceback":    {"ValueError: no labels", "\nTraceback\n  step()\n", headline + "\n\nTraceback\n  step()"},
		"a blank detail": {"ValueError: no labels", " \n\t", headline},
		"a long detail":  {"ValueError: no labels", "start" + long, headline + "\n\n..." + long},
		"escapes":        {"\x1b[31mValueError:\nno labels", "\x1b[31mred\x00", headline + "\n\nred"},
	} {
		t.Run(name, func(t *testing.T) {
			fact := &attempt.Fact{Pod: "p", Node: "n", Cause: diagnose.Cause{Summary: c.summary, Detail: c.detail}}
			require.Equal(t, c.want, narrate.Message(&attempt.Attempt{}, &rules.Verdict{Finding: rules.TaskError, Fact: fact}))
		})
	}
}
