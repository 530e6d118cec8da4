//go:build !race

#include "textflag.h"

// MOVE multiplies acc by the factors in k, and adds next.
#define MOVE(k, next, acc, tmp) \
	VPCLMULQDQ $0x00, k, acc, tmp \
	VPCLMULQDQ $0x11, k, acc, acc \
	VPTERNLOGQ $0x96, next, tmp, acc

// TAKE loads the vector at an offset, and STORE may copy it.
#define TAKE(offset, z) \
	VMOVDQU64 offset(SI), z \
	STORE(z, offset)

#define ADVANCE(n) \
	ADDQ $n, SI \
	ADDQ $n, DI \
	SUBQ $n, CX

// FOLD turns the register in AX, and CX bytes at SI, into the register in AX.
#define FOLD \
	VBROADCASTI32X4 ·multipliers+0(SB), Z8 \
	VBROADCASTI32X4 ·multipliers+16(SB), Z9 \
	VMOVDQU ·multipliers+32(SB), X10 \
	TAKE(0, Z0) \
	TAKE(64, Z1) \
	TAKE(128, Z2) \
	TAKE(192, Z3) \
	VMOVD AX, X4 \
	VPXORQ Z4, Z0, Z0 \
	ADVANCE(256) \
blocks: \
	CMPQ CX, $256 \
	JLT join \
	TAKE(0, Z4) \
	TAKE(64, Z5) \
	TAKE(128, Z6) \
	TAKE(192, Z7) \
	MOVE(Z8, Z4, Z0, Z11) \
	MOVE(Z8, Z5, Z1, Z12) \
	MOVE(Z8, Z6, Z2, Z13) \
	MOVE(Z8, Z7, Z3, Z14) \
	ADVANCE(256) \
	JMP blocks \
join: \
	MOVE(Z9, Z1, Z0, Z11) \
	MOVE(Z9, Z2, Z0, Z11) \
	MOVE(Z9, Z3, Z0, Z11) \
vectors: \
	TESTQ CX, CX \
	JZ lanes \
	TAKE(0, Z4) \
	MOVE(Z9, Z4, Z0, Z11) \
	ADVANCE(64) \
	JMP vectors \
lanes: \
	VEXTRACTI32X4 $1, Z0, X1 \
	VEXTRACTI32X4 $2, Z0, X2 \
	VEXTRACTI32X4 $3, Z0, X3 \
	MOVE(X10, X1, X0, X11) \
	MOVE(X10, X2, X0, X11) \
	MOVE(X10, X3, X0, X11) \
	VMOVQ X0, BX \
	VPEXTRQ $1, X0, CX \
	XORL AX, AX \
	CRC32Q BX, AX \
	CRC32Q CX, AX \
	VZEROUPPER

#define STORE(z, offset)

// func fold(register uint32, p *byte, n int) uint32
TEXT ·fold(SB), NOSPLIT, $0-28
	MOVL register+0(FP), AX
	MOVQ p+8(FP), SI
	MOVQ n+16(FP), CX
	FOLD
	MOVL AX, ret+24(FP)
	RET

#undef STORE
#define STORE(z, offset) VMOVDQU64 z, offset(DI)

// func foldCopy(register uint32, p *byte, n int, dst *byte) uint32
TEXT ·foldCopy(SB), NOSPLIT, $0-36
	MOVL register+0(FP), AX
	MOVQ p+8(FP), SI
	MOVQ n+16(FP), CX
	MOVQ dst+24(FP), DI
	FOLD
	MOVL AX, ret+32(FP)
	RET
