//go:build e2e

package loopback

import (
	"fmt"
	"net"
	"os"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

// The patterns of a network's addresses.
const ipv4, ipv6 = "10.77.0.%d/24", "fd77::%d/64"

const podLink = "eth0"

// network gives each pod a namespace, joined to a bridge that has one too. Nothing of it shows on the machine's own.
type network struct {
	t         testing.TB
	addresses string
	hub       *host
	bridge    netlink.Link
	hosts     int
}

// host is one namespace.
type host struct {
	*netlink.Handle
	network   *network
	namespace netns.NsHandle
	ip        net.IP
	// port is the bridge's end of its link.
	port netlink.Link
}

// onNetwork skips the test without root.
func (j *job) onNetwork(addresses string) *job {
	j.t.Helper()
	if os.Geteuid() != 0 {
		j.t.Skip("network namespaces need root")
	}
	n := &network{t: j.t, addresses: addresses}
	n.hub, n.bridge = n.newNamespace(), &netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: "bridge"}}
	require.NoError(j.t, n.hub.LinkAdd(n.bridge))
	require.NoError(j.t, n.hub.LinkSetUp(n.bridge))
	j.network, j.coordinatorHost = n, n.newHost()
	j.Address = net.JoinHostPort(j.coordinatorHost.ip.String(), "23456")
	return j
}

// inThread runs a function on a thread that is thrown away afterwards, with whatever namespace it has entered.
func inThread(do func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		done <- do()
	}()
	return <-done
}

func (n *network) newNamespace() *host {
	h := &host{network: n}
	require.NoError(n.t, inThread(func() (err error) {
		if h.namespace, err = netns.New(); err == nil {
			h.Handle, err = netlink.NewHandle()
		}
		return err
	}))
	n.t.Cleanup(func() {
		h.Close()
		require.NoError(n.t, h.namespace.Close())
	})
	require.NoError(n.t, h.LinkSetUp(h.link("lo")))
	return h
}

// newHost returns nil for a job on the machine's own loopback.
func (n *network) newHost() *host {
	if n == nil {
		return nil
	}
	n.hosts++
	h := n.newNamespace()
	port := netlink.LinkAttrs{Name: fmt.Sprint("port", n.hosts), MasterIndex: n.bridge.Attrs().Index, Flags: net.FlagUp, TxQLen: -1}
	require.NoError(n.t, n.hub.LinkAdd(&netlink.Veth{LinkAttrs: port, PeerName: podLink, PeerNamespace: netlink.NsFd(h.namespace), PeerTxQLen: -1}))
	address, err := netlink.ParseAddr(fmt.Sprintf(n.addresses, n.hosts))
	require.NoError(n.t, err)
	address.Flags, h.ip, h.port = unix.IFA_F_NODAD, address.IP, n.hub.link(port.Name)
	require.NoError(n.t, h.AddrAdd(h.link(podLink), address))
	require.NoError(n.t, h.LinkSetUp(h.link(podLink)))
	return h
}

func (h *host) link(name string) netlink.Link {
	link, err := h.LinkByName(name)
	require.NoError(h.network.t, err)
	return link
}

// within runs a function in the namespace, such as the start of a process. The host may be nil.
func (h *host) within(do func() error) error {
	if h == nil {
		return do()
	}
	return inThread(func() error {
		if err := netns.Set(h.namespace); err != nil {
			return err
		}
		return do()
	})
}

// place returns the host's address, and the link that has it.
func (h *host) place() (ip, link string) {
	if h == nil {
		return "127.0.0.1", "lo"
	}
	return h.ip.String(), podLink
}

// reset ends the host's IPv4 connections to another, at both ends, and returns how many there were.
func (h *host) reset(other *host) (count int) {
	require.NoError(h.network.t, h.within(func() error {
		sockets, err := netlink.SocketDiagTCP(unix.AF_INET)
		for _, socket := range sockets {
			local, remote := socket.ID.Source, socket.ID.Destination
			if socket.State == netlink.TCP_ESTABLISHED && remote.Equal(other.ip) && netlink.SocketDestroy(
				&net.TCPAddr{IP: local, Port: int(socket.ID.SourcePort)}, &net.TCPAddr{IP: remote, Port: int(socket.ID.DestinationPort)}) == nil {
				count++
			}
		}
		return err
	}))
	return count
}

// refuse has all that the host sends to another fail from now on, as when its mesh's proxy has ended.
func (h *host) refuse(other *host) {
	require.Positive(h.network.t, h.reset(other))
	require.NoError(h.network.t, h.RouteAdd(&netlink.Route{Dst: netlink.NewIPNet(other.ip), Type: unix.RTN_PROHIBIT}))
	h.reset(other)
}

// cut drops all of the host's packets without a word, until it is mended.
func (h *host) cut() { require.NoError(h.network.t, h.network.hub.LinkSetNoMaster(h.port)) }

func (h *host) mend() {
	require.NoError(h.network.t, h.network.hub.LinkSetMaster(h.port, h.network.bridge))
}

// isolate drops only the packets between the hosts that are isolated.
func (h *host) isolate(on bool) {
	require.NoError(h.network.t, h.network.hub.LinkSetIsolated(h.port, on))
}

// slow limits what the host sends.
func (h *host) slow(bytesPerSecond uint64) {
	const burst = 16 << 10
	require.NoError(h.network.t, h.QdiscAdd(&netlink.Tbf{
		QdiscAttrs: netlink.QdiscAttrs{LinkIndex: h.link(podLink).Attrs().Index, Handle: netlink.MakeHandle(1, 0), Parent: netlink.HANDLE_ROOT},
		Rate:       bytesPerSecond, Limit: 4 * burst, Buffer: netlink.Xmittime(bytesPerSecond, burst),
	}))
}

// isSending reports whether a slow host has a queue.
func (h *host) isSending() bool {
	queues, err := h.QdiscList(h.link(podLink))
	require.NoError(h.network.t, err)
	return queues[0].Attrs().Statistics.Queue.Backlog > 0
}
