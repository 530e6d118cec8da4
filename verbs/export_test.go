package verbs

// Waiting reports that a Send of the peer's waits for a receive.
func (qp *QP) Waiting() bool {
	qp.mu.Lock()
	defer qp.mu.Unlock()
	return qp.stream.Stalled()
}
