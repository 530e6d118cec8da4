package interop

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

func TestPrivateData(t *testing.T) {
	if !inGuest(t, siwPeer) {
		return
	}
	for _, c := range []struct{ revision, size int }{{1, 1}, {1, 255}, {2, 1}, {2, 251}} { // up to siw's limits
		question, answer := noise(c.size, 1), noise(c.size, 2)
		for _, verdict := range []string{"accept", "reject"} {
			name := fmt.Sprintf("revision %d,%d bytes,%s", c.revision, c.size, verdict)
			t.Run(name+",we dial", func(t *testing.T) {
				us, siw := newOurEnd(t), newSiwEnd(t)
				dialled := us.dial(siw.listen(ipv6), cm.Options{Revision: c.revision, PrivateData: question})
				wantData(t, siw.expect("CONNECT_REQUEST"), question)
				siw.call(verdict, hex.EncodeToString(answer))
				err := dialled()
				if verdict == "reject" {
					wantData(t, wantRejection(t, err), answer)
					return
				}
				noError(t, err)
				siw.expect("ESTABLISHED") // a close before this can crash the kernel
				wantData(t, us.conn.PrivateData, answer)
			})
			t.Run(name+",siw dials", func(t *testing.T) {
				setSiw(t, "mpa_version", strconv.Itoa(c.revision))
				us, siw := newOurEnd(t), newSiwEnd(t)
				address, next := listenOurs(t, ipv6, cm.Options{})
				siw.dial(address, question)
				request := next()
				wantData(t, request.PrivateData, question)
				if verdict == "reject" {
					noError(t, request.Reject(patient(t), cm.Answer{PrivateData: answer}))
					wantData(t, siw.expect("REJECTED"), answer)
					return
				}
				us.accept(request, cm.Answer{PrivateData: answer})
				wantData(t, siw.expect("ESTABLISHED"), answer)
				if us.conn.Revision != c.revision {
					t.Errorf("negotiated %v", us.conn)
				}
			})
		}
	}
}

func TestRefusals(t *testing.T) {
	if !inGuest(t, siwPeer, iwarpd) {
		return
	}
	t.Run("we dial with markers", func(t *testing.T) {
		ping := start(t, "iwarpd", "ping", "--markers", newSiwEnd(t).listen(ipv4).String())
		if status := ping.wait(); status != 1 || !strings.Contains(ping.output(), "markers, which Linux's siw refuses") {
			t.Errorf("exit status %d, want 1 and the cause", status)
		}
	})
	t.Run("we answer with markers", func(t *testing.T) {
		us, siw := newOurEnd(t), newSiwEnd(t)
		address, next := listenOurs(t, ipv4, cm.Options{Markers: true})
		siw.dial(address, nil)
		us.accept(next(), cm.Answer{})
		siw.expect("REJECTED")
		t.Log(us.failure())
	})
	t.Run("siw forbids CRCs", func(t *testing.T) {
		setSiw(t, "mpa_crc_strict", "1")
		wantRejection(t, newOurEnd(t).dial(newSiwEnd(t).listen(ipv4), cm.Options{})())
	})
	t.Run("we take only a Send as RTR", func(t *testing.T) {
		setSiw(t, "peer_to_peer", "1")
		us, siw := newOurEnd(t), newSiwEnd(t)
		// During start-up, siw sends its Terminates with a CRC of 0.
		address, next := listenOurs(t, ipv4, cm.Options{RTR: llp.RTRSend, NoCRC: true})
		siw.dial(address, nil)
		us.accept(next(), cm.Answer{})
		wantTerminate(t, us.failure(), "2/0/7") // siw's layout makes it look like 0/2/7
	})
}

func TestSiwDisconnects(t *testing.T) {
	if !inGuest(t, siwPeer) {
		return
	}
	us, siw := connectToSiw(t, cm.Options{})
	transfer(t, siw, us, 64)
	siw.call("disconnect")
	if err := us.failure(); !errors.Is(err, verbs.ErrDisconnected) {
		t.Errorf("our end failed with %q, want a graceful close", err)
	}
}

func wantData(t *testing.T, got, want []byte) {
	t.Helper()
	if !bytes.Equal(got, want) {
		t.Errorf("the private data is %x, want %x", got, want)
	}
}

// wantRejection returns the private data.
func wantRejection(t *testing.T, err error) []byte {
	t.Helper()
	rejection, ok := errors.AsType[*cm.RejectedError](err)
	if !ok {
		t.Fatalf("the dial ended with %v, want a rejection", err)
	}
	return rejection.PrivateData
}
