//go:build cabi

package main

/*
#include <netinet/in.h>
#include <rdma/rdma_user_cm.h>
#include "calls.h"
*/
import "C"

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"math"
	"net/netip"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

type connParam = C.struct_rdma_ucm_conn_param

// with adds what the peer said. The depths are from our side, as rdma_accept takes them.
func (e *cmEvent) with(privateData []byte, terms *llp.Terms) *cmEvent {
	param := (*connParam)(unsafe.Pointer(&e.response.param))
	if len(privateData) > math.MaxUint8 {
		say("the peer sent %d bytes of private data, but librdmacm passes on only %d", len(privateData), math.MaxUint8)
	}
	param.private_data_len = C.uchar(copy(bytesOf(&param.private_data)[:math.MaxUint8], privateData))
	param.responder_resources, param.initiator_depth = maxReadDepth, maxReadDepth
	if terms != nil {
		param.responder_resources, param.initiator_depth = depthOf(terms.ORD), depthOf(terms.IRD)
	}
	return e
}

func privateDataOf(param *connParam) []byte {
	return bytesOf(&param.private_data)[:param.private_data_len]
}

func depthsOf(param *connParam) *cm.Depths {
	return &cm.Depths{IRD: int(param.responder_resources), ORD: int(param.initiator_depth)}
}

// takeQP finds the QP that a connect or accept names, if it is free to be connected.
func (id *identifier) takeQP(call string, param *connParam) error {
	owner := qpsByNumber[param.qp_num]
	var err error
	switch {
	case owner == nil:
		err = refuse(syscall.EINVAL, "there is no QP %#06x, and iWARP cannot connect without one", param.qp_num)
	case owner.direct != nil || owner.managed:
		err = refuse(syscall.EINVAL, "QP %#06x has been given a peer already; reset it first", param.qp_num)
	case settings.Confirm:
		err = owner.current.Load().ConfirmPlacement()
	default:
		err = owner.current.Load().Connectable()
	}
	if err != nil {
		say("%s: %v", call, err)
		return err
	}
	id.owner, id.qp, owner.managed = owner, owner.current.Load(), true
	owner.state.Store(C.IBV_QPS_RTS) // the QP itself refuses a send until it is connected
	return nil
}

// giveUpQP lets a QP whose connection did not come about be used for another.
func (id *identifier) giveUpQP() {
	if id.owner.current.Load() == id.qp {
		id.owner.managed = false
		id.owner.state.Store(C.IBV_QPS_INIT)
	}
}

func (id *identifier) connect(param *connParam) error {
	if id.state != idRouteResolved {
		return syscall.EINVAL
	}
	if err := id.takeQP("rdma_connect", param); err != nil {
		return err
	}
	options := id.port.lend(unix.SO_REUSEADDR, id.socket)
	options.Source, options.PrivateData, options.Depths = id.local, privateDataOf(param), depthsOf(param)
	id.state = idConnecting
	patience := patienceFor(id.remote)
	go func() {
		conn, err := id.dial(options, patience)
		control.Lock()
		defer control.Unlock()
		id.port.release()
		switch {
		case err != nil:
			id.failToConnect(err)
		case id.life.Err() != nil:
			id.qp.Abandon()
		default:
			lastServer = id.remote
			// librdmacm makes this ESTABLISHED if the QP is its own, as rdma_get_cm_event(3) says.
			id.establish(id.event(eventConnectResponse, 0).with(conn.PrivateData, conn.Terms))
		}
	}()
	return nil
}

// lastServer is where the latest connection went.
var lastServer netip.AddrPort

// Some servers count on a client's set-up being as slow as on hardware: qperf's tells its port
// before it listens, and perftest's listens anew for each connection. So a refusal is not final at once.
func patienceFor(server netip.AddrPort) time.Duration {
	switch {
	case settings.ListenWait != nil:
		return *settings.ListenWait
	case server == lastServer:
		return 2 * time.Second
	default:
		return 100 * time.Millisecond
	}
}

func (id *identifier) dial(options cm.Options, patience time.Duration) (*cm.Conn, error) {
	const pause = 25 * time.Millisecond
	for start, again := time.Now(), false; ; again = true {
		conn, err := cm.Dial(id.life, dialable(id.remote), id.qp, options)
		if err == nil && again {
			sayTolerated("rdma_connect came before the rdma_listen at %v and was tried again; hardware gives REJECTED", id.remote)
		}
		if !errors.Is(err, cm.ErrRefused) || time.Since(start) > patience {
			return conn, err
		}
		time.Sleep(pause)
	}
}

// failToConnect raises the event that the kernel has for each failure of an iWARP driver's.
func (id *identifier) failToConnect(err error) {
	id.state = idFailed
	id.giveUpQP()
	if id.life.Err() != nil {
		return
	}
	say("rdma_connect: %v", err)
	id.owner.explained.Store(id.qp.Err() != nil)
	e := id.event(eventConnectError, syscall.EPROTO)
	rejection, rejected := errors.AsType[*cm.RejectedError](err)
	switch errno := errnoOf(err); {
	case rejected:
		e = id.event(eventRejected, syscall.ECONNREFUSED).with(rejection.PrivateData, rejection.Terms)
	case errors.Is(err, cm.ErrRefused):
		e = id.event(eventRejected, syscall.ECONNREFUSED)
	case errors.Is(err, os.ErrDeadlineExceeded):
		e = id.event(eventUnreachable, syscall.ETIMEDOUT)
	case errors.Is(err, cm.ErrNotIWARP), errno == syscall.ECONNRESET:
		e = id.event(eventRejected, syscall.ECONNRESET)
	case errno == syscall.EHOSTUNREACH || errno == syscall.ENETUNREACH:
		e = id.event(eventUnreachable, errno)
	case errors.Is(err, errno):
		e = id.event(eventConnectError, errno)
	}
	id.events.raise(e)
}

// establish announces the connection, and later its end.
func (id *identifier) establish(e *cmEvent) {
	id.state = idConnected
	id.events.raise(e)
	go func() {
		select {
		case <-id.qp.Done():
			id.owner.explain(id.qp.Err())
			id.events.raise(id.event(eventDisconnected, 0))
		case <-id.life.Done():
		}
	}()
}

func (id *identifier) listen(backlog int) (err error) {
	if id.state == idIdle {
		err = id.bind(netip.AddrPortFrom(netip.IPv4Unspecified(), 0))
	}
	switch {
	case err != nil || id.state == idListening:
		return err
	case id.state != idBound:
		return syscall.EINVAL
	case backlog <= 0 || backlog > cm.DefaultBacklog:
		backlog = cm.DefaultBacklog
	}
	options := id.port.lend(unix.SO_REUSEADDR, id.socket)
	options.Logger = slog.New(slog.NewTextHandler(logLines{}, nil))
	if id.listener, err = cm.Listen(id.life, dialable(id.local), options); err != nil {
		return err
	}
	id.state = idListening
	id.port.release()
	go id.relayRequests(make(chan struct{}, backlog))
	return nil
}

// logLines says why a listener dropped a client.
type logLines struct{}

func (logLines) Write(line []byte) (int, error) {
	_, message, _ := bytes.Cut(bytes.TrimSpace(line), []byte("msg="))
	say("rdma_listen: %s", message)
	return len(line), nil
}

func (id *identifier) relayRequests(backlog chan struct{}) {
	for {
		select {
		case backlog <- struct{}{}:
		case <-id.life.Done():
			return
		}
		request, err := id.listener.Next(id.life)
		if err != nil {
			return
		}
		id.offer(request, backlog)
	}
}

func (id *identifier) offer(request *cm.Request, backlog chan struct{}) {
	control.Lock()
	defer control.Unlock()
	if id.life.Err() != nil {
		_ = request.Close()
		return
	}
	child := newIdentifier()
	child.state, child.request, child.ackTimeout = idRequested, request, id.ackTimeout
	child.local, child.remote = addrPortOf(request.LocalAddr), addrPortOf(request.RemoteAddr)
	if child.local.Addr().IsUnspecified() { // UDP does not tell which address was used
		source, _ := sourceFor(child.remote.Addr())
		child.local = netip.AddrPortFrom(source, child.local.Port())
	}
	e := id.event(eventConnectRequest, 0).with(request.PrivateData, request.Terms)
	e.response.id, e.child, e.backlog = child.handle, child, backlog
	id.events.raise(e)
}

func (id *identifier) accept(uid C.ulonglong, param *connParam) error {
	switch {
	case id.state == idConnected && param.valid == 0: // an initiator's last step on InfiniBand
		return nil
	case id.state != idRequested:
		return syscall.EINVAL
	}
	if err := id.takeQP("rdma_accept", param); err != nil {
		return err
	}
	conn, err := id.request.Accept(id.life, id.qp, cm.Answer{PrivateData: privateDataOf(param), Depths: depthsOf(param)})
	if err != nil {
		id.giveUpQP()
		say("rdma_accept: %v", err)
		return err
	}
	id.uid = uid
	id.establish(id.event(eventEstablished, 0).with(nil, &llp.Terms{IRD: conn.ORD, ORD: conn.IRD}))
	return nil
}

func (id *identifier) reject(privateData []byte) error {
	if id.state != idRequested {
		return syscall.EINVAL
	}
	return id.request.Reject(id.life, cm.Answer{PrivateData: privateData})
}

func (id *identifier) disconnect() error {
	if id.state != idConnected {
		return syscall.EINVAL
	}
	if id.owner.current.Load() == id.qp {
		id.owner.state.Store(C.IBV_QPS_SQD)
	}
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), verbs.DefaultCloseTimeout)
		defer cancel()
		_ = id.qp.Disconnect(ctx) // the event tells
	}()
	return nil
}
