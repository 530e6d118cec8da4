package mpa

import "github.com/iwarp/iwarp/internal/socket"

// Failure reports a reset or a timeout without reading, if the stream has a descriptor.
func (s *Stream) Failure() error { return s.lost(socket.Failure(s.conn)) }
