package mpa

// Failure reports a reset or a timeout without reading.
func (s *Stream) Failure() error { return s.lost(s.conn.Failure()) }
