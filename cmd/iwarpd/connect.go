package main

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/iwarp/iwarp/internal/record"
	"github.com/iwarp/iwarp/internal/server"
	"github.com/iwarp/iwarp/profile"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

const noProfile = "none"

// connectFlags are the flags of every command that connects.
type connectFlags struct {
	crc, markers            bool
	revision, profile, pcap string
	mapper                  mapperValue
}

func addConnectFlags(cmd *cobra.Command) *connectFlags {
	f := &connectFlags{revision: "auto", profile: noProfile}
	cmd.Flags().BoolVar(&f.crc, "crc", true, "ask for CRCs; with --crc=false they are off if the peer agrees")
	cmd.Flags().BoolVar(&f.markers, "markers", false, "ask the peer to send MPA markers (Linux's siw refuses)")
	addChoiceFlag(cmd, &f.revision, "mpa-rev", []string{"auto", "1", "2"}, "MPA revision; auto is 2, or 1 with a peer that needs it")
	addChoiceFlag(cmd, &f.profile, "profile", append([]string{noProfile}, profile.Names()...),
		"have the limits and the handshake of an `RNIC`: "+strings.Join(profile.Names(), ", "))
	cmd.Flags().StringVar(&f.pcap, "pcap", "", "record the connections in `FILE`, as pcapng for Wireshark (default $"+record.Variable+")")
	f.mapper.addTo(cmd)
	return f
}

// rnic is an open device, and the options for its connections.
type rnic struct {
	device  *verbs.Device
	options cm.Options
}

// with runs use on an RNIC as the flags describe it, under a context that a signal ends.
func (f *connectFlags) with(cmd *cobra.Command, use func(context.Context, *rnic) error) error {
	ctx, stop := interruptible(cmd)
	defer stop()
	r, err := f.open()
	if err != nil {
		return err
	}
	return errors.Join(use(ctx, r), r.Close())
}

// open is the one place where the flags become a device and its options.
func (f *connectFlags) open() (*rnic, error) {
	if f.pcap == "-" {
		return nil, errors.New("--pcap cannot use standard output, which has the results; name a file or a named pipe")
	}
	options := verbs.DeviceOptions{PcapFile: f.pcap}
	options.Profile, _ = profile.Named(f.profile) // nil for noProfile
	device, err := verbs.Open(options)
	if err != nil {
		return nil, err
	}
	revision, _ := strconv.Atoi(f.revision) // "auto" is 0
	return &rnic{device, cm.Options{NoCRC: !f.crc, Markers: f.markers, Revision: revision, PortMapper: f.mapper.port, Device: device}}, nil
}

// Close waits for the last bytes of the connections to leave.
func (r *rnic) Close() error { return r.device.Close() }

// listening is a listener, and how to reach it.
type listening struct {
	*cm.Listener
	address    string
	everywhere bool
}

// listen listens on an address as it was typed.
func (r *rnic) listen(ctx context.Context, typed string) (*listening, error) {
	address, err := completeAddress(typed)
	if err != nil {
		return nil, err
	}
	listener, err := cm.Listen(ctx, address, r.options)
	if err != nil {
		return nil, explainListen(err, "--listen")
	}
	l := &listening{Listener: listener}
	l.address, l.everywhere = dialable(address, listener.Addr())
	return l, nil
}

func explainListen(err error, flag string) error {
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return withHint(err, "stop the program that has that port, or choose another with %s; port 0 takes a free one", flag)
	case errors.Is(err, syscall.EADDRNOTAVAIL):
		return withHint(err, "%s needs an address of this machine; 0.0.0.0 or [::] means all of them", flag)
	case errors.Is(err, syscall.EACCES):
		return withHint(err, "ports below 1024 need privilege; choose a higher one")
	}
	return err
}

// target gives the address of a command's optional ADDR argument. Without one, it starts a
// server on loopback, which runs until stop.
func (r *rnic) target(ctx context.Context, args []string) (address string, stop func(), err error) {
	if len(args) > 0 {
		address, err = completeAddress(args[0])
		return address, func() {}, err
	}
	r.options.PortMapper = 0 // this server has none
	l, err := r.listen(ctx, loopbackHost+":0")
	if err != nil {
		return "", nil, err
	}
	// The server outlasts a signal, so that the client does not take its end for a fault.
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		server.Serve(ctx, r.device, server.Config{}, l.Listener)
	}()
	return l.address, func() { cancel(); <-stopped }, nil
}

// describeTarget names the server for the first line of a command's output.
func describeTarget(address string, args []string) string {
	if len(args) == 0 {
		return "a server in this process (" + address + ")"
	}
	return address
}

// connectionJSON is what was negotiated.
type connectionJSON struct {
	Local          string `json:"local"`
	Remote         string `json:"remote"`
	Revision       int    `json:"mpa_revision"`
	CRC            bool   `json:"crc"`
	SendMarkers    bool   `json:"send_markers"`
	ReceiveMarkers bool   `json:"receive_markers"`
	IRD            int    `json:"ird"`
	ORD            int    `json:"ord"`
	PeerToPeer     bool   `json:"peer_to_peer"`
}

func newConnectionJSON(c *cm.Conn) *connectionJSON {
	if c == nil {
		return nil
	}
	return &connectionJSON{
		Local: c.LocalAddr.String(), Remote: c.RemoteAddr.String(), Revision: c.Revision, CRC: c.CRC,
		SendMarkers: c.SendMarkers, ReceiveMarkers: c.ReceiveMarkers, IRD: c.IRD, ORD: c.ORD, PeerToPeer: c.RTR != 0,
	}
}

// newLogger logs to standard error. Its handler quotes whatever a terminal would obey.
func newLogger(cmd *cobra.Command, level slog.Level) *slog.Logger {
	return slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: level}))
}
