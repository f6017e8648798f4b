package wire

import (
	"net"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

type scriptedListener struct {
	net.Listener
	errs []error
}

func (l *scriptedListener) Accept() (_ net.Conn, err error) {
	err, l.errs = l.errs[0], l.errs[1:]
	return nil, err
}

func TestAcceptOutlastsALackOfFileDescriptors(t *testing.T) {
	accepted := 0
	Accept(&scriptedListener{errs: []error{nil, syscall.EMFILE, nil, net.ErrClosed}}, func(net.Conn) { accepted++ })
	require.Equal(t, 2, accepted)
}
