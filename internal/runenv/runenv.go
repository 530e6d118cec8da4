// Package runenv reads the environment variables that set up the drop-in libibverbs. Each flag
// of `iwarpd run` sets one.
package runenv

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/iwarp/iwarp/portmap"
	"github.com/iwarp/iwarp/profile"
	"github.com/iwarp/iwarp/verbs/cm"
)

// Transports are the choices of [Settings].Transport.
var Transports = []string{cm.TCP, cm.SCTP, cm.SCTPUDP}

// Settings are what the variables say. The library reads IWARP_PCAP itself.
type Settings struct {
	// Transport is the scheme of every address.
	Transport string
	// Options has the settings of MPA and of the port mapper, and the PeerTimeout.
	Options cm.Options
	Profile *profile.Profile
	// Address is the device's GID, where QPs without a connection manager meet.
	Address     netip.Addr
	ReceiveWait time.Duration
	// ListenWait is how long a refused connection is tried again. It is nil unless set.
	ListenWait *time.Duration
	// Confirm completes a Send or Write only when the peer has placed it.
	Confirm bool
	// Check looks for mistakes in the use of the verbs, and Quiet keeps standard error clear.
	Check, Quiet bool
}

// Variable is the name of the variable for a flag.
func Variable(flag string) string {
	return "IWARP_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// Parse reads the variables with getenv. One that is empty keeps its default.
func Parse(getenv func(string) string) (Settings, error) {
	s := Settings{Transport: cm.TCP, Address: netip.AddrFrom4([4]byte{127, 0, 0, 1})}
	crc := true
	var problems []error
	for _, setting := range []struct {
		flag string
		set  func(string) error
	}{
		{"transport", s.setTransport}, {"mpa-rev", s.setRevision}, {"profile", s.setProfile},
		{"port-mapper", s.setPortMapper}, {"address", s.setAddress}, {"listen-wait", s.setListenWait},
		{"receive-wait", duration(&s.ReceiveWait)}, {"peer-timeout", duration(&s.Options.PeerTimeout)},
		{"crc", onOrOff(&crc)}, {"markers", onOrOff(&s.Options.Markers)},
		{"confirm", onOrOff(&s.Confirm)}, {"check", onOrOff(&s.Check)}, {"quiet", onOrOff(&s.Quiet)},
	} {
		name := Variable(setting.flag)
		if value := strings.TrimSpace(getenv(name)); value != "" {
			if err := setting.set(value); err != nil {
				problems = append(problems, fmt.Errorf("%s (--%s) is %q: %w", name, setting.flag, value, err))
			}
		}
	}
	s.Options.NoCRC = !crc
	return s, errors.Join(problems...)
}

func onOrOff(setting *bool) func(string) error {
	return func(value string) error {
		switch strings.ToLower(value) {
		case "1", "true", "yes", "on":
			*setting = true
		case "0", "false", "no", "off":
			*setting = false
		default:
			return errors.New("write true or false")
		}
		return nil
	}
}

func (s *Settings) setTransport(value string) error {
	if s.Transport = strings.TrimSuffix(strings.ToLower(value), "://"); !slices.Contains(Transports, s.Transport) {
		return fmt.Errorf("write one of %s", strings.Join(Transports, ", "))
	}
	return nil
}

func (s *Settings) setRevision(value string) error {
	if s.Options.Revision = slices.Index([]string{"auto", "1", "2"}, strings.ToLower(value)); s.Options.Revision < 0 {
		return errors.New("write auto, 1 or 2")
	}
	return nil
}

func (s *Settings) setProfile(value string) (err error) {
	if !strings.EqualFold(value, "none") {
		s.Profile, err = profile.Named(value)
	}
	return err
}

func (s *Settings) setPortMapper(value string) error {
	var on bool
	if onOrOff(&on)(value) == nil {
		if on {
			s.Options.PortMapper = portmap.Port
		}
		return nil
	}
	port, err := strconv.ParseUint(value, 10, 16)
	if s.Options.PortMapper = uint16(port); err != nil {
		return errors.New("write true, false or a UDP port")
	}
	return nil
}

func (s *Settings) setAddress(value string) error {
	address, err := netip.ParseAddr(strings.Trim(value, "[]"))
	if s.Address = address.Unmap(); err != nil || s.Address.IsUnspecified() || address.Zone() != "" {
		return errors.New("write the one IP address at which peers reach this machine, since it becomes the GID")
	}
	return nil
}

func (s *Settings) setListenWait(value string) error {
	s.ListenWait = new(time.Duration)
	return duration(s.ListenWait)(value)
}

func duration(setting *time.Duration) func(string) error {
	return func(value string) (err error) {
		if *setting, err = time.ParseDuration(value); err != nil || *setting < 0 {
			return errors.New("write a time with its unit, such as 500ms or 2s")
		}
		return nil
	}
}
