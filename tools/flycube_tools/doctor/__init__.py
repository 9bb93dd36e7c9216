"""`flycube doctor`: what is wrong between this computer and its boards, and how to mend it."""
