package profile_test

import (
	"fmt"

	"github.com/iwarp/iwarp/profile"
	"github.com/iwarp/iwarp/verbs"
)

// A device with a profile refuses what that RNIC refuses.
func Example() {
	device := must(verbs.Open(verbs.DeviceOptions{Profile: profile.IntelX722()}))
	defer device.Close()
	pd, cq := must(device.AllocPD()), must(device.CreateCQ(16))
	defer pd.Close()
	defer cq.Close()

	fmt.Println("atomics:", device.Supports(verbs.OpFetchAdd))
	_, err := pd.CreateQP(verbs.QPConfig{SendCQ: cq, RecvCQ: cq, MaxSendSGE: 4})
	fmt.Println(err)
	// Output:
	// atomics: false
	// invalid request: MaxSendSGE is 4, but the intel-x722 profile allows at most 3
}
