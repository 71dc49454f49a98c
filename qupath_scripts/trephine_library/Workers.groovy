package trephine_library

import qupath.lib.common.ThreadTools
import qupath.lib.plugins.PathTask
import qupath.lib.plugins.TaskRunner

import java.util.concurrent.Callable
import java.util.concurrent.ExecutionException
import java.util.concurrent.Executors

/** Runs tiles in parallel. QuPath's own runner logs a failed or interrupted tile and goes on, which loses cells. */
class Workers implements TaskRunner {
    static <T> List<T> map(Collection items, Closure<T> work) {
        def pool = Executors.newFixedThreadPool(ThreadTools.getParallelism())
        try {
            items.collect { item -> pool.submit({ -> work(item) } as Callable) }.collect { it.get() }
        } catch (ExecutionException error) {
            throw error.getCause()
        } finally {
            pool.shutdownNow()
        }
    }

    boolean isCancelled() {
        false
    }

    void runTasks(Collection<? extends Runnable> tasks) {
        map(tasks) { Runnable task -> task.run() }
        tasks.each { PathTask task -> task.taskComplete(false) }
    }

    void runTasks(String message, Collection<? extends Runnable> tasks) {
        runTasks(tasks)
    }
}
