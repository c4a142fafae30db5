apiVersion: v2
name: karpenter
description: A stand-in for the chart of Karpenter. The test adds its CRDs.
version: 1.14.1
