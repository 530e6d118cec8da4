// Baresctp measures github.com/pion/sctp alone, as the yardstick for sctp+udp://. It sends full,
// unordered chunks on one stream to a second process over loopback, with the settings of package
// udpsctp, and prints how many payload bytes a second the peer acknowledged.
package main

import (
	"bufio"
	"cmp"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"time"

	"github.com/pion/sctp"

	"github.com/iwarp/iwarp/internal/pionconf"
	"github.com/iwarp/iwarp/sctpadapt"
	"github.com/iwarp/iwarp/sctpadapt/udpsctp"
)

const (
	// chunkSize fills a packet, after the headers of that and of the chunk.
	chunkSize = udpsctp.LoopbackMTU - 12 - 16
	warmUp    = 200 * time.Millisecond
)

func main() {
	duration := flag.Duration("duration", 2*time.Second, "time to measure")
	sender := flag.String("sender", "", "be the second process, and receive from this `address`")
	flag.Parse()
	var err error
	if *sender != "" {
		err = receive(*sender)
	} else {
		err = measure(*duration)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// connected is a UDP socket that talks to one peer.
type connected struct {
	*net.UDPConn
	peer *net.UDPAddr
}

func (c connected) Write(b []byte) (int, error) { return c.WriteToUDPAddrPort(b, c.peer.AddrPort()) }

func bind() (*net.UDPConn, error) {
	socket, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1).To4()})
	if err != nil {
		return nil, err
	}
	return socket, cmp.Or(socket.SetReadBuffer(pionconf.SocketBuffer), socket.SetWriteBuffer(pionconf.SocketBuffer))
}

func openStream(socket *net.UDPConn, peer string, client bool) (*sctp.Stream, error) {
	address, err := net.ResolveUDPAddr("udp4", peer)
	if err != nil {
		return nil, err
	}
	address.IP = address.IP.To4()
	var association *sctp.Association
	if asClient, asServer := pionconf.Options(connected{socket, address}, udpsctp.LoopbackMTU, true); client {
		association, err = sctp.ClientWithOptions(asClient...)
	} else {
		association, err = sctp.ServerWithOptions(asServer...)
	}
	if err != nil {
		return nil, err
	}
	return association.OpenStream(0, sctpadapt.PPIDSegment)
}

// receive prints its address, and discards chunks until its standard input ends.
func receive(sender string) error {
	socket, err := bind()
	if err != nil {
		return err
	}
	fmt.Println(socket.LocalAddr())
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(0)
	}()
	stream, err := openStream(socket, sender, false)
	for b := make([]byte, chunkSize); err == nil; {
		_, _, err = stream.ReadSCTP(b)
	}
	return err
}

func measure(duration time.Duration) error {
	socket, err := bind()
	self, selfErr := os.Executable()
	if err := cmp.Or(err, selfErr); err != nil {
		return err
	}
	receiver := exec.Command(self, "-sender", socket.LocalAddr().String())
	receiver.Stderr = os.Stderr
	input, inputErr := receiver.StdinPipe()
	output, outputErr := receiver.StdoutPipe()
	if err := cmp.Or(inputErr, outputErr, receiver.Start()); err != nil {
		return err
	}
	lines := bufio.NewScanner(output)
	lines.Scan()
	stream, err := openStream(socket, lines.Text(), true)
	if err != nil {
		return err
	}
	if _, err := send(stream, warmUp); err != nil {
		return err
	}
	rate, err := send(stream, duration)
	if err == nil {
		fmt.Printf("%.0f\n", rate)
	}
	return cmp.Or(err, input.Close(), receiver.Wait())
}

// send keeps the window full, and gives the acknowledged bytes a second.
func send(stream *sctp.Stream, duration time.Duration) (float64, error) {
	room := make(chan struct{}, 1)
	stream.SetReliabilityParams(true, sctp.ReliabilityTypeReliable, 0)
	stream.SetBufferedAmountLowThreshold(pionconf.SendWindow - chunkSize)
	stream.OnBufferedAmountLow(func() {
		select {
		case room <- struct{}{}:
		default:
		}
	})
	chunk, sent, start := make([]byte, chunkSize), stream.BufferedAmount(), time.Now()
	for time.Since(start) < duration {
		if stream.BufferedAmount() >= pionconf.SendWindow {
			<-room
			continue
		}
		if _, err := stream.Write(chunk); err != nil {
			return 0, err
		}
		sent += chunkSize
	}
	return float64(sent-stream.BufferedAmount()) / time.Since(start).Seconds(), nil
}
