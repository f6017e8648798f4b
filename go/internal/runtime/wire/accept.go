package wire

import (
	"errors"
	"net"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/timing"
)

// Accept hands on each connection until the listener is closed. It outlasts an error, such as a lack of file descriptors.
func Accept(listener net.Listener, handle func(net.Conn)) {
	for connection, err := listener.Accept(); !errors.Is(err, net.ErrClosed); connection, err = listener.Accept() {
		if err != nil {
			time.Sleep(timing.Tick)
		} else {
			handle(connection)
		}
	}
}
