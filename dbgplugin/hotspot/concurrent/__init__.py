"""What the objects of java.util.concurrent say: pools, futures, latches, semaphores and queues."""
