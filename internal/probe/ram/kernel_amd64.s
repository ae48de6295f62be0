#include "textflag.h"

// Both halves are read side by side: two streams keep more of a core's
// prefetchers at work than one.
// func sumAVX2(src []uint64) uint64
TEXT ·sumAVX2(SB), NOSPLIT, $0-32
	MOVQ  src_base+0(FP), SI
	MOVQ  src_len+8(FP), CX
	LEAQ  (SI)(CX*4), DI
	VPXOR Y0, Y0, Y0
	VPXOR Y1, Y1, Y1
	VPXOR Y2, Y2, Y2
	VPXOR Y3, Y3, Y3

loop:
	VPADDQ (SI), Y0, Y0
	VPADDQ 32(SI), Y1, Y1
	VPADDQ (DI), Y2, Y2
	VPADDQ 32(DI), Y3, Y3
	ADDQ   $64, SI
	ADDQ   $64, DI
	SUBQ   $16, CX
	JG     loop

	VPADDQ       Y1, Y0, Y0
	VPADDQ       Y3, Y2, Y2
	VPADDQ       Y2, Y0, Y0
	VEXTRACTI128 $1, Y0, X1
	VPADDQ       X1, X0, X0
	VMOVQ        X0, AX
	VPEXTRQ      $1, X0, BX
	ADDQ         BX, AX
	VZEROUPPER
	MOVQ         AX, ret+24(FP)
	RET

// The stores go past the cache, which would otherwise read each line before writing it.
// func copyAVX2(dst, src []uint64)
TEXT ·copyAVX2(SB), NOSPLIT, $0-48
	MOVQ dst_base+0(FP), DI
	MOVQ src_base+24(FP), SI
	MOVQ src_len+32(FP), CX

loop:
	VMOVDQU  (SI), Y0
	VMOVDQU  32(SI), Y1
	VMOVDQU  64(SI), Y2
	VMOVDQU  96(SI), Y3
	VMOVNTDQ Y0, (DI)
	VMOVNTDQ Y1, 32(DI)
	VMOVNTDQ Y2, 64(DI)
	VMOVNTDQ Y3, 96(DI)
	ADDQ     $128, SI
	ADDQ     $128, DI
	SUBQ     $16, CX
	JG       loop

	SFENCE
	VZEROUPPER
	RET
