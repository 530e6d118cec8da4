package rping

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

// Serve accepts a request, calls established, and echoes pings until the client leaves or ctx
// ends. It returns their number, and no error if the client left gracefully between two.
func Serve(ctx context.Context, device *verbs.Device, request *cm.Request, established func(*cm.Conn)) (pings int, err error) {
	l, err := newLink(device)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, l.Close()) }()
	conn, err := request.Accept(ctx, l.QP, cm.Answer{})
	if err != nil {
		return 0, err
	}
	established(conn)
	for s := (echoer{link: l}); ; pings++ {
		source, err := l.receive(ctx)
		if errors.Is(err, verbs.ErrDisconnected) {
			return pings, nil
		}
		if err == nil {
			err = s.echo(ctx, source)
		}
		if errors.Is(err, verbs.ErrDisconnected) {
			err = fmt.Errorf("the client left in the middle of a ping: %w", err)
		}
		if err != nil {
			return pings, err
		}
	}
}

type echoer struct {
	*link
	// scratch is made at the first ping, so that an idle client costs little. It grants no
	// remote access.
	scratch *verbs.MR
}

func (s *echoer) echo(ctx context.Context, source message) error {
	text, err := s.fetch(ctx, source)
	if err != nil {
		return err
	}
	if err := s.send(ctx, message{}); err != nil {
		return err
	}
	sink, err := s.receive(ctx)
	if err != nil {
		return err
	}
	if uint32(len(text.Buf)) > sink.size {
		return fmt.Errorf("the client offered %d bytes for the echo of a text of %d", sink.size, len(text.Buf))
	}
	if err := s.Do(ctx, verbs.SendWR{Op: verbs.OpWrite, SGL: []verbs.SGE{text}, Remote: sink.buffer}); err != nil {
		return err
	}
	return s.send(ctx, message{})
}

// fetch reads the client's text. It ends with its first NUL, or else with what was read, so
// that nothing of an earlier ping goes back.
func (s *echoer) fetch(ctx context.Context, source message) (text verbs.SGE, err error) {
	if source.size > MaxSize {
		return text, fmt.Errorf("the client offered a text of %d bytes, but the limit is %d", source.size, MaxSize)
	}
	if s.scratch == nil {
		if s.scratch, err = s.Register(MaxSize, s.QP.PD().Device().ReadSinkAccess()); err != nil {
			return text, err
		}
	}
	text = s.scratch.Slice(0, int(source.size))
	if err := s.Do(ctx, verbs.SendWR{Op: verbs.OpRead, SGL: []verbs.SGE{text}, Remote: source.buffer}); err != nil {
		return text, err
	}
	if end := bytes.IndexByte(text.Buf, 0); end >= 0 {
		text.Buf = text.Buf[:end+1]
	}
	return text, nil
}
