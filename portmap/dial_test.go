package portmap_test

import (
	"errors"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/iwarp/iwarp/internal/endpoint"
	"github.com/iwarp/iwarp/portmap"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

// A host with iwpmd has moved its listener away from the port that the application knows.
func TestDialFindsAMovedListener(t *testing.T) {
	ctx := t.Context()
	options := cm.Options{ReplyTimeout: time.Minute, RequestTimeout: time.Minute}
	listener := must(cm.Listen(ctx, ":0", options))
	defer listener.Close()
	go func() {
		for request, err := listener.Next(ctx); err == nil; request, err = listener.Next(ctx) {
			_ = request.Reject(ctx, cm.Answer{PrivateData: []byte("found")})
		}
	}()
	// The local port of a connection is ours, and has no listener.
	holder := must(net.Dial("tcp", listener.Addr().String()))
	defer holder.Close()
	known, moved := address(holder.LocalAddr().String()), address(listener.Addr().String())

	mapping, mappingPort := listen(t)
	go func() {
		_ = portmap.Serve(mapping, func(asked netip.AddrPort) (uint16, bool) { return moved.Port(), asked == known })
	}()
	ignorant, ignorantPort := listen(t)
	go func() { _ = portmap.Serve(ignorant, portmap.Unmapped()) }()

	device := must(verbs.Open(verbs.DeviceOptions{}))
	defer device.Close()
	client := must(endpoint.New(device, 0))
	defer client.Close()
	for _, c := range []struct {
		address string
		mapper  uint16
		want    string
	}{
		{known.String(), mappingPort, `"found"`},
		{moved.String(), mappingPort, `"found"`},
		{known.String(), 0, "connection refused: nothing listens there; if the host runs iwpmd, the port mapper"},
		{known.String(), ignorantPort, "connection refused: nothing listens there; the port mapper knows no listener"},
		{"sctp+udp://" + known.String(), mappingPort, "knows only TCP"},
	} {
		options.PortMapper = c.mapper
		_, err := cm.Dial(ctx, c.address, client.QP, options)
		if err == nil || !strings.Contains(err.Error(), c.want) || errors.Is(err, cm.ErrRefused) != strings.Contains(c.want, "refused") {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
