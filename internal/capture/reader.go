package capture

import (
	"bufio"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"
)

const (
	// MaxFrame limits one frame, together with the pcapng blocks between it and the one before.
	MaxFrame = 16 << 20
	// MaxDecompressed limits what a gzip file may expand to.
	MaxDecompressed = 64 << 30

	bufferSize = 128 << 10
)

var (
	// ErrNotCapture is in the chain of the error for a file of another format.
	ErrNotCapture = errors.New("not a pcap or pcapng capture")
	// ErrLimit is in the chain of the error for input past a stated limit.
	ErrLimit = errors.New("over the limit")
)

// CutError is the error for a file that breaks off or is damaged. The frames before are good.
type CutError struct {
	Frame int
	// Damage is nil if the file merely ends.
	Damage error
}

func (e *CutError) Error() string {
	if e.Damage == nil {
		return fmt.Sprintf("the file is cut short inside frame %d", e.Frame)
	}
	return fmt.Sprintf("the file is damaged at frame %d (%v)", e.Frame, e.Damage)
}

// Reader yields the TCP and SCTP packets of a capture. It waits for no more input than the next
// one needs, so it can follow a pipe.
type Reader struct {
	meter   meter
	file    gopacket.ZeroCopyPacketDataSource
	link    layers.LinkType
	unwrap  unwrapper
	batches [batchCount]batch
}

// NewReader reads the file's header. The format is told from the content, never from a name.
func NewReader(input io.Reader) (*Reader, error) {
	r := &Reader{meter: meter{source: input}}
	buffered := bufio.NewReaderSize(&r.meter, bufferSize)
	magic, err := buffered.Peek(4)
	if strings.HasPrefix(string(magic), "\x1f\x8b") {
		// The meter moves behind the decompressor, which starts with what has been read already.
		ahead, _ := buffered.Peek(buffered.Buffered())
		expanded, gzipErr := gzip.NewReader(io.MultiReader(strings.NewReader(string(ahead)), input))
		if gzipErr != nil {
			return nil, fmt.Errorf("%w: its gzip header is damaged: %w", ErrNotCapture, gzipErr)
		}
		r.meter = meter{source: expanded, limit: MaxDecompressed}
		buffered.Reset(&r.meter)
		magic, err = buffered.Peek(4)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if err := r.open(buffered, string(magic)); err != nil {
		return nil, err
	}
	return r, nil
}

func (r *Reader) open(input *bufio.Reader, magic string) (err error) {
	switch magic {
	case "\x0a\x0d\x0d\x0a":
		r.file, err = pcapgo.NewNgReader(input, pcapgo.NgReaderOptions{WantMixedLinkType: true})
	case "\xa1\xb2\xc3\xd4", "\xd4\xc3\xb2\xa1", "\xa1\xb2\x3c\x4d", "\x4d\x3c\xb2\xa1":
		var file *pcapgo.Reader
		if file, err = pcapgo.NewReader(input); err == nil {
			// Some writers record more than the snap length that they announce.
			file.SetSnaplen(MaxFrame)
			r.file, r.link = file, file.LinkType()
		}
	default:
		return fmt.Errorf("%w: %s", ErrNotCapture, otherFormat(magic))
	}
	if err != nil {
		return fmt.Errorf("%w: its header is cut short or damaged: %w", ErrNotCapture, err)
	}
	return nil
}

func otherFormat(magic string) string {
	packers := map[string]string{
		"\x28\xb5\x2f\xfd": "zstd", "\x04\x22\x4d\x18": "lz4", "\xfd7zX": "xz", "BZh": "bzip2",
		"PK\x03\x04": "zip", "\x1f\x8b": "gzip twice",
	}
	for prefix, packer := range packers {
		if strings.HasPrefix(magic, prefix) {
			return "it is packed with " + packer + "; unpack it first"
		}
	}
	if magic == "" {
		return "it is empty"
	}
	return fmt.Sprintf("it starts with %+q; editcap converts other capture formats", magic)
}

// Next gives the next packet, which is borrowed until the next call, or io.EOF after the last.
func (r *Reader) Next() (*Packet, error) {
	for {
		r.meter.sinceFrame = 0
		data, info, err := r.file.ZeroCopyReadPacketData()
		frame := r.meter.records.frameAfter(r.unwrap.census.Frames)
		if err != nil {
			return nil, r.failure(frame, err, info)
		}
		link := r.link
		if len(info.AncillaryData) > 0 {
			link, _ = info.AncillaryData[0].(layers.LinkType)
		}
		if p := r.unwrap.frame(frame, link, data, max(0, info.Length-len(data))); p != nil {
			p.Time = info.Timestamp
			return p, nil
		}
	}
}

func (r *Reader) failure(frame int, err error, info gopacket.CaptureInfo) error {
	switch {
	case r.meter.err != nil:
		return fmt.Errorf("frame %d: %w", frame, r.meter.err)
	case errors.Is(err, io.EOF) && info.CaptureLength == 0:
		return io.EOF
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return &CutError{Frame: frame}
	default:
		return &CutError{frame, err}
	}
}

// Census counts what has been read so far.
func (r *Reader) Census() Census { return r.unwrap.census }

// meter enforces the limits beneath gopacket's readers, which believe any length in a file.
type meter struct {
	source io.Reader
	// limit is 0 for a file that is not compressed.
	limit, total int64
	sinceFrame   int
	err          error
	records      records
}

func (m *meter) Read(b []byte) (int, error) {
	switch {
	case m.sinceFrame > MaxFrame+bufferSize:
		m.err = fmt.Errorf("%w of %d MiB for one frame", ErrLimit, MaxFrame>>20)
	case m.limit > 0 && m.total > m.limit:
		m.err = fmt.Errorf("%w of %d GiB for what a gzip file expands to; pipe it through zcat", ErrLimit, MaxDecompressed>>30)
	}
	if m.err != nil {
		return 0, m.err
	}
	n, err := m.source.Read(b[:min(len(b), MaxFrame/4)])
	m.records.watch(b[:n])
	m.total, m.sinceFrame = m.total+int64(n), m.sinceFrame+n
	return n, err
}
