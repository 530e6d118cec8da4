// Package interop tests the stack against real peers: Linux's siw and kernel SCTP in a QEMU guest,
// rdma-core's programs, and tshark. It has only tests; docs/interop.md says what they cover.
//
//	make interop                                      # install, build the guest, run everything
//	go test ./interop -guest -v -run 'TestRping/IPv6' # once the guest is built
//
// Without -guest, the tests that need the guest skip. With it they share one boot, and
// -guest.keep=DIR keeps their programs, logs and captures in DIR/iwarp-guest.
//
// # Adding a test
//
// Put an ordinary test into a file of its own, and begin it with inGuest, naming what must be
// built for it:
//
//	var client = cProgram("client", "testdata/client.c", "-lrdmacm", "-libverbs")
//
//	func TestClient(t *testing.T) {
//		if !inGuest(t, iwarpd, client) {
//			return // on the host, after the guest's part has passed
//		}
//		capture(t, "client.pcap") // the host finds it at shared("client.pcap")
//		address := freeAddress(ipv4)
//		start(t, "iwarpd", "serve", "--listen", address.String()).awaitListener(address)
//		run(t, "client", address.String())
//	}
//
// The guest runs each such test as root in a process of its own, one after another, and the host
// reports its output and subtests. A test undoes what it changes in the guest; setSiw, setMTU and
// netem do so themselves. Besides cProgram there are goProgram and folder, and a need can have any
// build function.
//
// The guest sees the host's /usr and /etc, so it has every program that the host has. Name the
// Debian packages that a test needs in a file called "packages", in any folder under this one:
// names separated by white space, and comment lines that begin with #. The guest loads any of
// Debian's kernel modules on demand, or with modprobe.
package interop
