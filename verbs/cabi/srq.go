//go:build cabi

package main

// #include "calls.h"
import "C"

import (
	"syscall"

	"github.com/iwarp/iwarp/verbs"
)

type sharedQueue struct {
	object
	*verbs.SRQ
	public   *C.struct_ibv_srq
	events   source
	receives receiveList
}

var srqs table[sharedQueue]

//export iwarp_create_srq
func iwarp_create_srq(public *C.struct_ibv_srq, attr *C.struct_ibv_srq_attr) C.int {
	return status(controlled(&pds, public.pd.handle, func(pd *domain) error {
		queue, err := pd.CreateSRQ(verbs.SRQConfig{MaxRecvWR: int(attr.max_wr), MaxRecvSGE: int(attr.max_sge)})
		if err != nil {
			return err
		}
		s := &sharedQueue{object: object{context: public.context}, SRQ: queue, public: public}
		s.receives.pd, s.events.channel = pd, channelOf(public.context.async_fd)
		s.handle = srqs.add(s)
		public.handle, attr.max_sge = s.handle, C.uint32_t(s.Config().MaxRecvSGE)
		return nil
	}))
}

//export iwarp_modify_srq
func iwarp_modify_srq(public *C.struct_ibv_srq, attr *C.struct_ibv_srq_attr, mask C.int) C.int {
	return status(controlled(&srqs, public.handle, func(s *sharedQueue) error {
		depth, before, limit := s.Config().MaxRecvWR, s.Limit(), s.Limit()
		if mask&C.IBV_SRQ_MAX_WR != 0 {
			depth = int(attr.max_wr)
		}
		if mask&C.IBV_SRQ_LIMIT != 0 {
			limit = int(attr.srq_limit)
		}
		if mask&^(C.IBV_SRQ_MAX_WR|C.IBV_SRQ_LIMIT) != 0 || limit > depth {
			return syscall.EINVAL
		}
		// Both change or neither does, and the old limit must not stand in the way of the new depth.
		if before > depth {
			_ = s.SetLimit(0)
		}
		if err := s.Resize(depth); err != nil {
			_ = s.SetLimit(before)
			return err
		}
		attr.max_wr = C.uint32_t(depth)
		if mask&C.IBV_SRQ_LIMIT == 0 {
			return nil
		}
		return s.SetLimit(limit)
	}))
}

//export iwarp_query_srq
func iwarp_query_srq(public *C.struct_ibv_srq, attr *C.struct_ibv_srq_attr) C.int {
	return status(controlled(&srqs, public.handle, func(s *sharedQueue) error {
		config := s.Config()
		attr.max_wr, attr.max_sge, attr.srq_limit = C.uint32_t(config.MaxRecvWR), C.uint32_t(config.MaxRecvSGE), C.uint32_t(s.Limit())
		return nil
	}))
}

func (s *sharedQueue) destroy() error {
	err := srqs.release(s.handle, s.Close())
	if err == nil {
		s.events.close()
	}
	return err
}

//export iwarp_destroy_srq
func iwarp_destroy_srq(public *C.struct_ibv_srq, events *C.uint) C.int {
	return status(controlled(&srqs, public.handle, func(s *sharedQueue) error {
		err := s.destroy()
		if err == nil {
			*events = s.events.taken
		}
		return err
	}))
}

//export iwarp_post_srq_recv
func iwarp_post_srq_recv(handle C.uint32_t, first *C.struct_ibv_recv_wr, bad **C.struct_ibv_recv_wr) C.int {
	s, err := srqs.get(handle)
	if err == nil {
		err = s.receives.post(s.SRQ, first, bad)
	}
	return explained("ibv_post_srq_recv", err)
}
