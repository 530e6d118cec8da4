//go:build cabi

package main

// #include "calls.h"
import "C"

import (
	"cmp"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/iwarp/iwarp/verbs"
)

type domain struct {
	object
	*verbs.PD
	// direct is set once a QP of the PD has been connected without a connection manager.
	direct bool
	// abandoned is a PD that the program has deallocated, and that lasts for its regions.
	abandoned bool
}

type region struct {
	object
	*verbs.MR
	pd     *domain
	key    C.uint32_t // the STag, which is both lkey and rkey
	memory []byte
	base   uint64 // the address that lists and the peer give for memory[0]
	access C.uint
	closed atomic.Bool
}

type window struct {
	object
	*verbs.MW
	pd *domain
}

var (
	pds table[domain]
	mrs table[region]
	mws table[window]
	// regionsByKey maps an lkey to its *region.
	regionsByKey sync.Map
)

//export iwarp_alloc_pd
func iwarp_alloc_pd(public *C.struct_ibv_pd) C.int {
	control.Lock()
	defer control.Unlock()
	pd, err := device.AllocPD()
	if err == nil {
		d := &domain{object: object{context: public.context}, PD: pd}
		d.handle = pds.add(d)
		public.handle = d.handle
	}
	return status(err)
}

func (d *domain) destroy() error { return pds.release(d.handle, d.Close()) }

//export iwarp_dealloc_pd
func iwarp_dealloc_pd(public *C.struct_ibv_pd) C.int {
	return status(controlled(&pds, public.handle, func(d *domain) error {
		err := d.destroy()
		// Programs for InfiniBand take untested paths on an iWARP device: ib_send_bw forgets a
		// region. ibv_dealloc_pd(3) allows success.
		if err != nil && d.direct && !settings.Check && d.hasOnlyRegions() {
			sayTolerated("ibv_dealloc_pd succeeds although regions of the PD are still registered; hardware gives EBUSY")
			d.abandoned, err = true, nil
		}
		return err
	}))
}

func (d *domain) hasOnlyRegions() bool {
	return !qps.has(func(qp *queuePair) bool { return qp.pd == d }) &&
		!srqs.has(func(s *sharedQueue) bool { return s.receives.pd == d }) &&
		!mws.has(func(w *window) bool { return w.pd == d })
}

var rights = map[C.uint]verbs.Access{
	C.IBV_ACCESS_LOCAL_WRITE: verbs.AccessLocalWrite, C.IBV_ACCESS_REMOTE_WRITE: verbs.AccessRemoteWrite,
	C.IBV_ACCESS_REMOTE_READ: verbs.AccessRemoteRead, C.IBV_ACCESS_REMOTE_ATOMIC: verbs.AccessRemoteAtomic,
	C.IBV_ACCESS_MW_BIND: verbs.AccessBindMW,
}

func accessOf(flags C.uint) (access verbs.Access, err error) {
	if flags&C.IBV_ACCESS_ON_DEMAND != 0 {
		return 0, refuse(syscall.EOPNOTSUPP, "the device has no on-demand paging")
	}
	for flag, right := range rights {
		if flags&flag != 0 {
			access, flags = access|right, flags&^flag
		}
	}
	if flags &^= C.IBV_ACCESS_ZERO_BASED | C.IBV_ACCESS_HUGETLB | C.IBV_ACCESS_OPTIONAL_RANGE; flags != 0 {
		return 0, refuse(syscall.EINVAL, "the access flags %#x are unknown", flags)
	}
	return access, nil
}

// checkMapped faults the pages in, as pinning them would.
func checkMapped(start, size uintptr, writable bool) error {
	advice, rights := uintptr(unix.MADV_POPULATE_READ), "readable"
	if writable {
		advice, rights = unix.MADV_POPULATE_WRITE, "writable"
	}
	page := start &^ uintptr(os.Getpagesize()-1)
	_, _, errno := unix.Syscall(unix.SYS_MADVISE, page, start+size-page, advice)
	if errno == unix.EINVAL {
		// Linux before 5.14 does not know the advice, and can only tell what is mapped.
		if _, _, unknown := unix.Syscall(unix.SYS_MADVISE, page, 0, advice); unknown != 0 {
			_, _, errno = unix.Syscall(unix.SYS_MSYNC, page, start+size-page, unix.MS_ASYNC)
		}
	}
	if errno != 0 {
		return refuse(syscall.EFAULT, "the %d bytes at %#x are not all mapped and %s", size, start, rights)
	}
	return nil
}

// describe checks the region that public asks for.
func describe(public *C.struct_ibv_mr, base uint64, flags C.uint) (*region, verbs.Access, error) {
	pd, pdErr := pds.get(public.pd.handle)
	access, accessErr := accessOf(flags)
	start, size := addressOf(public), uintptr(public.length)
	if err := cmp.Or(pdErr, accessErr); err != nil {
		return nil, 0, err
	}
	if start+size < start || int(size) < 0 {
		return nil, 0, refuse(syscall.EINVAL, "%d bytes at %#x pass the end of memory", size, start)
	}
	if flags&C.IBV_ACCESS_ZERO_BASED != 0 {
		base = 0
	}
	r := &region{object: object{context: public.context}, pd: pd, base: base, access: flags}
	if size > 0 {
		if err := checkMapped(start, size, access&verbs.AccessLocalWrite != 0); err != nil {
			return nil, 0, err
		}
		r.memory = unsafe.Slice((*byte)(public.addr), size)
	}
	return r, access, nil
}

// addressOf does not read the field as a pointer, which it may not be.
func addressOf(public *C.struct_ibv_mr) uintptr { return *(*uintptr)(unsafe.Pointer(&public.addr)) }

func (r *region) publish(public *C.struct_ibv_mr) {
	r.key, r.handle = C.uint32_t(r.STag()), mrs.add(r)
	regionsByKey.Store(r.key, r)
	public.handle, public.lkey, public.rkey = r.handle, r.key, r.key
}

func (r *region) withdraw() {
	mrs.remove(r.handle)
	r.closed.Store(true)
	regionsByKey.Delete(r.key)
	if r.pd.abandoned {
		_ = r.pd.destroy() // succeeds after the last region
	}
}

//export iwarp_reg_mr
func iwarp_reg_mr(public *C.struct_ibv_mr, base C.uint64_t, flags C.uint) C.int {
	r, access, err := describe(public, uint64(base), flags)
	if err != nil {
		return status(err)
	}
	control.Lock()
	defer control.Unlock()
	if r.MR, err = r.pd.RegisterMRAt(r.memory, r.base, access); err == nil {
		r.publish(public)
	}
	return status(err)
}

//export iwarp_rereg_mr
func iwarp_rereg_mr(public *C.struct_ibv_mr, changes C.int, wanted *C.struct_ibv_mr, flags C.uint) C.int {
	return status(controlled(&mrs, public.handle, func(old *region) error {
		base, moves := old.base, changes&C.IBV_REREG_MR_CHANGE_TRANSLATION != 0
		switch {
		case changes == 0, changes&^C.IBV_REREG_MR_FLAGS_SUPPORTED != 0, wanted.pd.context != old.context,
			moves && wanted.length == 0, changes&C.IBV_REREG_MR_CHANGE_ACCESS == 0 && flags != 0:
			return syscall.EINVAL
		case changes&C.IBV_REREG_MR_CHANGE_ACCESS == 0:
			flags = old.access
		}
		if moves {
			base = uint64(addressOf(wanted))
		}
		r, access, err := describe(wanted, base, flags)
		if err != nil {
			return err
		}
		if err := old.Reregister(r.pd.PD, r.memory, r.base, access); err != nil {
			return err
		}
		old.withdraw()
		r.MR = old.MR
		r.publish(wanted)
		return nil
	}))
}

func (r *region) destroy() error {
	err := r.Close()
	if err == nil {
		r.withdraw()
	}
	return err
}

//export iwarp_dereg_mr
func iwarp_dereg_mr(public *C.struct_ibv_mr) C.int {
	return status(controlled(&mrs, public.handle, (*region).destroy))
}

// slice gives the bytes at an address in the region, or false if they are not all inside.
func (r *region) slice(address, size uint64) ([]byte, bool) {
	offset, total := address-r.base, uint64(len(r.memory))
	if size > total || offset > total-size {
		return nil, false
	}
	return r.memory[offset : offset+size], true
}

//export iwarp_alloc_mw
func iwarp_alloc_mw(public *C.struct_ibv_mw) C.int {
	return status(controlled(&pds, public.pd.handle, func(pd *domain) error {
		mw, err := pd.AllocMW(verbs.MWType(min(public._type, 255)))
		if err == nil {
			w := &window{object{context: public.context}, mw, pd}
			w.handle = mws.add(w)
			public.handle, public.rkey = w.handle, C.uint32_t(mw.STag())
		}
		return err
	}))
}

func (w *window) destroy() error { return mws.release(w.handle, w.Close()) }

//export iwarp_dealloc_mw
func iwarp_dealloc_mw(public *C.struct_ibv_mw) C.int {
	return status(controlled(&mws, public.handle, (*window).destroy))
}
