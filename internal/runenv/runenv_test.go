package runenv

import (
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/iwarp/iwarp/profile"
	"github.com/iwarp/iwarp/verbs/cm"
)

func parse(variables map[string]string) (Settings, error) {
	return Parse(func(name string) string { return variables[name] })
}

func TestDefaultsStayOnLoopback(t *testing.T) {
	got, err := parse(nil)
	if want := (Settings{Transport: cm.TCP, Address: netip.MustParseAddr("127.0.0.1")}); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v and %v, want %+v", got, err, want)
	}
}

func TestValuesAsPeopleTypeThem(t *testing.T) {
	got, err := parse(map[string]string{
		"IWARP_TRANSPORT": "SCTP+UDP://", "IWARP_MPA_REV": " 1\r", "IWARP_PROFILE": "siw", "IWARP_PORT_MAPPER": "1",
		"IWARP_ADDRESS": "[::1]", "IWARP_RECEIVE_WAIT": "2s", "IWARP_CRC": "Off", "IWARP_MARKERS": "yes",
		"IWARP_PEER_TIMEOUT": "1h", "IWARP_CONFIRM": "on", "IWARP_CHECK": "1", "IWARP_QUIET": "TRUE", "IWARP_LISTEN_WAIT": "0",
	})
	want := Settings{
		Transport: cm.SCTPUDP, Options: cm.Options{NoCRC: true, Markers: true, Revision: 1, PortMapper: 3935, PeerTimeout: time.Hour},
		Profile: profile.SIW(), Address: netip.IPv6Loopback(), ReceiveWait: 2 * time.Second, Confirm: true, Check: true, Quiet: true,
		ListenWait: new(time.Duration),
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v and %v, want %+v", got, err, want)
	}
}

func TestABadValueNamesItsVariable(t *testing.T) {
	for name, value := range map[string]string{
		"IWARP_TRANSPORT": "udp", "IWARP_MPA_REV": "3", "IWARP_PROFILE": "mlx5", "IWARP_PORT_MAPPER": "65536",
		"IWARP_ADDRESS": "0.0.0.0", "IWARP_RECEIVE_WAIT": "5", "IWARP_CRC": "maybe", "IWARP_LISTEN_WAIT": "-1s",
	} {
		if _, err := parse(map[string]string{name: value}); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s=%s gives %v", name, value, err)
		}
	}
}
