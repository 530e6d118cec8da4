//go:build !race

#include "textflag.h"

// func short(register uint32, p []byte) uint32
TEXT ·short(SB), NOSPLIT, $0-36
	MOVL register+0(FP), AX
	MOVQ p_base+8(FP), SI
	MOVQ p_len+16(FP), CX
	SUBQ $8, CX
	JLT  half

words:
	CRC32Q (SI), AX
	ADDQ   $8, SI
	SUBQ   $8, CX
	JGE    words

half:
	TESTQ  $4, CX
	JZ     tail
	CRC32L (SI), AX
	ADDQ   $4, SI

tail:
	ANDQ $3, CX
	JZ   done

bytes:
	CRC32B (SI), AX
	INCQ   SI
	DECQ   CX
	JNZ    bytes

done:
	MOVL AX, ret+32(FP)
	RET
