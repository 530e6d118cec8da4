package llp

import "fmt"

// CheckPrivateData reports an application's private data that no start-up message holds. With
// enhanced, the [Terms] take their share (RFC 6581 9).
func CheckPrivateData(data []byte, enhanced bool) error {
	limit, revision := MaxPrivateData, 1
	if enhanced {
		limit, revision = MaxPrivateData-TermsSize, 2
	}
	if len(data) > limit {
		return fmt.Errorf("%d bytes of private data exceed the %d that revision %d can carry", len(data), limit, revision)
	}
	return nil
}
