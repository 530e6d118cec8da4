package record

// Holder is embedded in a device to carry its recorder, without giving it an exported method.
type Holder struct{ held *Recorder }

// Hold makes a holder of r, which may be nil.
func Hold(r *Recorder) Holder { return Holder{r} }

func (h *Holder) recorder() *Recorder { return h.held }

// Of gives the recorder of a device, or nil if it records nothing.
func Of(device interface{ recorder() *Recorder }) *Recorder { return device.recorder() }
