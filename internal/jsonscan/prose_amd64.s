#include "textflag.h"

// SSE2, which every amd64 processor has.
#define REPEAT(byte, register) \
	MOVQ       $(byte*0x0101010101010101), AX \
	MOVQ       AX, register                   \
	PUNPCKLQDQ register, register

// func proseLength(text []byte) int
TEXT ·proseLength(SB), NOSPLIT, $0-32
	MOVQ text_base+0(FP), SI
	MOVQ text_len+8(FP), CX
	SUBQ $16, CX // a step reads 17 bytes
	XORQ DX, DX
	REPEAT(0x22, X4) // the quote
	REPEAT(0x5c, X5) // the backslash
	REPEAT(0x6e, X6) // n
	REPEAT(0x1f, X7) // the last control character
	REPEAT(0x74, X8) // t
	XORL R8, R8      // 1 if the last step ended in a backslash

step:
	CMPQ     DX, CX
	JGE      done
	MOVOU    (SI)(DX*1), X0
	MOVOU    1(SI)(DX*1), X1
	MOVO     X1, X2
	MOVO     X1, X3
	PCMPEQB  X6, X1
	PCMPEQB  X8, X2
	PCMPEQB  X4, X3
	POR      X2, X1
	POR      X3, X1
	MOVO     X0, X2
	MOVO     X0, X3
	PCMPEQB  X5, X2
	PMOVMSKB X2, BX // backslashes
	PANDN    X2, X1 // those with no n, t or quote after them, which stops at the first of any two
	PMINUB   X7, X3
	PCMPEQB  X0, X3 // control characters
	POR      X3, X1
	PCMPEQB  X4, X0
	PMOVMSKB X0, DI // quotes
	PMOVMSKB X1, AX
	LEAL     (R8)(BX*2), R9
	NOTL     R9
	ANDL     R9, DI // those with no backslash before them
	ORL      DI, AX
	JNZ      found
	MOVL     BX, R8
	SHRL     $15, R8
	ADDQ     $16, DX
	JMP      step

found:
	BSFL AX, AX
	ADDQ AX, DX
	XORL R8, R8

done:
	SUBQ R8, DX // or it would end within an escape
	MOVQ DX, ret+24(FP)
	RET

// func canonicalLength(text []byte) int
TEXT ·canonicalLength(SB), NOSPLIT, $0-32
	MOVQ text_base+0(FP), SI
	MOVQ text_len+8(FP), CX
	SUBQ $16, CX // a step reads 17 bytes
	XORQ DX, DX
	REPEAT(0x5c, X4) // the backslash
	REPEAT(0x75, X5) // u
	REPEAT(0x2f, X6) // the slash

step:
	CMPQ     DX, CX
	JGE      done
	MOVOU    (SI)(DX*1), X0
	MOVOU    1(SI)(DX*1), X1
	MOVO     X1, X2
	PCMPEQB  X4, X0
	PCMPEQB  X5, X1
	PCMPEQB  X6, X2
	POR      X2, X1
	PAND     X0, X1 // backslashes with either after them
	PMOVMSKB X1, AX
	TESTL    AX, AX
	JNZ      found
	ADDQ     $16, DX
	JMP      step

found:
	BSFL AX, AX
	ADDQ AX, DX

done:
	MOVQ DX, ret+24(FP)
	RET
