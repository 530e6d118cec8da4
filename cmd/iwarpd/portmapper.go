package main

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/iwarp/iwarp/portmap"
)

const portMapperFlag = "port-mapper"

// mapperValue is a flag that is off, on with iwpmd's UDP port, or on with another.
type mapperValue struct {
	on   bool
	port uint16
}

func (m *mapperValue) addTo(cmd *cobra.Command) {
	cmd.Flags().VarPF(m, portMapperFlag, "", "ask the peer's iwpmd for its real TCP port, on UDP port 3935 or the one given").NoOptDefVal = "true"
}

func (m *mapperValue) Set(typed string) error {
	typed = strings.ToLower(strings.TrimSpace(typed))
	if port, err := strconv.ParseUint(typed, 10, 16); err == nil {
		*m = mapperValue{true, uint16(port)}
		return nil
	}
	on, err := strconv.ParseBool(typed)
	if err != nil {
		return errors.New("write --port-mapper alone, or with a UDP port as in --port-mapper=3935")
	}
	*m = mapperValue{}
	if on {
		*m = mapperValue{true, portmap.Port}
	}
	return nil
}

func (m *mapperValue) String() string {
	if !m.on {
		return "false"
	}
	return strconv.Itoa(int(m.port))
}

// Type makes the help show a plain switch.
func (*mapperValue) Type() string { return "bool" }

// mappers answer iwpmd's queries on the hosts of some listeners.
type mappers struct {
	sockets []*net.UDPConn
	serving sync.WaitGroup
}

// startMappers does nothing unless the flag is on. Listeners that are not TCP's have no mapping.
func startMappers(flag mapperValue, listeners []*listening, logger *slog.Logger) (*mappers, error) {
	m := new(mappers)
	if !flag.on {
		return m, nil
	}
	var addresses []netip.AddrPort
	var hosts []netip.Addr
	for _, l := range listeners {
		if tcp, ok := l.Addr().(*net.TCPAddr); ok {
			addresses, hosts = append(addresses, tcp.AddrPort()), append(hosts, tcp.AddrPort().Addr().Unmap())
		}
	}
	if len(hosts) == 0 {
		return nil, errors.New("--port-mapper needs a TCP listener, since iwpmd knows no other")
	}
	if i := slices.IndexFunc(hosts, netip.Addr.IsUnspecified); i >= 0 {
		hosts = hosts[i : i+1] // it takes the port on all the others
	}
	slices.SortFunc(hosts, netip.Addr.Compare)
	for _, host := range slices.Compact(hosts) {
		socket, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(host, flag.port)))
		if err != nil {
			m.stop()
			if err = fmt.Errorf("start the port mapper: %w", err); errors.Is(err, syscall.EADDRINUSE) {
				err = withHint(err, "if iwpmd runs here, leave --port-mapper out: iwpmd answers at once, and peers then dial the port as given")
			}
			return nil, err
		}
		m.sockets = append(m.sockets, socket)
		m.serving.Go(func() {
			if err := portmap.Serve(socket, portmap.Unmapped(addresses...)); err != nil {
				logger.Error("the port mapper has stopped", "error", err)
			}
		})
	}
	return m, nil
}

func (m *mappers) addresses() (addresses []string) {
	for _, socket := range m.sockets {
		addresses = append(addresses, socket.LocalAddr().String())
	}
	return addresses
}

func (m *mappers) stop() {
	for _, socket := range m.sockets {
		_ = socket.Close()
	}
	m.serving.Wait()
}
