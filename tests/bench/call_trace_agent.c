// A JVM agent that samples Java stacks with AsyncGetCallTrace, by each thread's CPU time. At the
// end it writes one folded line for each sample, to the file that is its option.
#include <dlfcn.h>
#include <jvmti.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

enum { kDepth = 1024, kRoom = 1 << 24, kIntervalNs = 2000000 };
enum { kUnknownJava = -5, kUnknownState = -7 };  // depths that stand for errors

struct frame {
  jint bytecode_index;
  jmethodID method;
};

struct trace {
  JNIEnv* thread;
  jint depth;
  struct frame* frames;
};

static void (*get_call_trace)(struct trace*, jint, void*);
static FILE* output;
static jmethodID methods[kRoom];  // leaf first, and a null after each stack
static size_t used;

static void on_timer(int number, siginfo_t* info, void* context) {
  struct frame frames[kDepth];
  struct trace trace = {info->si_value.sival_ptr, 0, frames};
  get_call_trace(&trace, kDepth, context);
  // It fails in a quarter of javac's samples, where a stub or a prologue has no whole frame. The
  // return address is then one of the top two words of the stack, and the caller can be walked.
  for (int slot = 0; slot < 2 && trace.depth <= kUnknownJava && trace.depth > kUnknownState;
       slot++) {
    ucontext_t caller = *(ucontext_t*)context;
    greg_t* registers = caller.uc_mcontext.gregs;
    const greg_t* top = (const greg_t*)registers[REG_RSP];  // NOLINT(performance-no-int-to-ptr)
    registers[REG_RIP] = top[slot];
    registers[REG_RSP] = (greg_t)&top[slot + 1];
    get_call_trace(&trace, kDepth, &caller);
  }
  if (trace.depth <= 0) return;
  const size_t first = __atomic_fetch_add(&used, trace.depth + 1, __ATOMIC_RELAXED);
  for (int i = 0; i < trace.depth && first + i < kRoom - 1; i++) {
    methods[first + i] = frames[i].method;
  }
}

// AsyncGetCallTrace names only the methods whose ids have been asked for.
static void on_class(jvmtiEnv* jvmti, JNIEnv* jni, jthread thread, jclass class) {
  jint count = 0;
  jmethodID* ids = NULL;
  (*jvmti)->GetClassMethods(jvmti, class, &count, &ids);
  (*jvmti)->Deallocate(jvmti, (unsigned char*)ids);
}

static void on_thread(jvmtiEnv* jvmti, JNIEnv* jni, jthread thread) {
  struct sigevent event = {
      .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGPROF, .sigev_value.sival_ptr = jni};
  event._sigev_un._tid = gettid();
  const struct itimerspec period = {{0, kIntervalNs}, {0, kIntervalNs}};
  timer_t timer = NULL;
  timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer);
  timer_settime(timer, 0, &period, NULL);
  (*jvmti)->SetThreadLocalStorage(jvmti, thread, timer);
}

static void on_thread_end(jvmtiEnv* jvmti, JNIEnv* jni, jthread thread) {
  timer_t timer = NULL;
  (*jvmti)->GetThreadLocalStorage(jvmti, thread, &timer);
  timer_delete(timer);
}

static void on_start(jvmtiEnv* jvmti, JNIEnv* jni, jthread thread) {
  jint count = 0;
  jclass* classes = NULL;
  (*jvmti)->GetLoadedClasses(jvmti, &count, &classes);
  for (int i = 0; i < count; i++) on_class(jvmti, jni, thread, classes[i]);
}

static void write_method(jvmtiEnv* jvmti, JNIEnv* jni, jmethodID method) {
  char *name = NULL, *signature = NULL;
  jclass class = NULL;
  if ((*jvmti)->GetMethodName(jvmti, method, &name, NULL, NULL) != JVMTI_ERROR_NONE) return;
  (*jvmti)->GetMethodDeclaringClass(jvmti, method, &class);
  (*jvmti)->GetClassSignature(jvmti, class, &signature, NULL);
  for (const char* at = signature + 1; *at != ';'; at++) {
    (void)fputc(*at == '/' ? '.' : *at, output);
  }
  (void)fprintf(output, ".%s;", name);
  (*jni)->DeleteLocalRef(jni, class);
  (*jvmti)->Deallocate(jvmti, (unsigned char*)name);
  (*jvmti)->Deallocate(jvmti, (unsigned char*)signature);
}

static void on_end(jvmtiEnv* jvmti, JNIEnv* jni) {
  (void)signal(SIGPROF, SIG_IGN);
  for (size_t first = 0, end = 0; end < used && end < kRoom; end++) {
    if (methods[end] != NULL) continue;
    for (size_t at = end; at > first; at--) write_method(jvmti, jni, methods[at - 1]);
    (void)fputs(" 1\n", output);
    first = end + 1;
  }
  (void)fclose(output);
}

JNIEXPORT jint Agent_OnLoad(JavaVM* vm, char* options, void* reserved) {
  jvmtiEnv* jvmti = NULL;
  (*vm)->GetEnv(vm, (void**)&jvmti, JVMTI_VERSION_1_2);
  get_call_trace = dlsym(RTLD_DEFAULT, "AsyncGetCallTrace");
  output = fopen(options, "we");
  if (get_call_trace == NULL || output == NULL) return JNI_ERR;
  const struct sigaction action = {.sa_sigaction = on_timer, .sa_flags = SA_SIGINFO | SA_RESTART};
  sigaction(SIGPROF, &action, NULL);
  // It also refuses to work unless ClassLoad is enabled.
  const jvmtiEventCallbacks callbacks = {.VMInit = on_start,
                                         .VMDeath = on_end,
                                         .ThreadStart = on_thread,
                                         .ThreadEnd = on_thread_end,
                                         .ClassLoad = on_class,
                                         .ClassPrepare = on_class};
  (*jvmti)->SetEventCallbacks(jvmti, &callbacks, sizeof callbacks);
  const jvmtiEvent events[] = {JVMTI_EVENT_VM_INIT,      JVMTI_EVENT_VM_DEATH,
                               JVMTI_EVENT_THREAD_START, JVMTI_EVENT_THREAD_END,
                               JVMTI_EVENT_CLASS_LOAD,   JVMTI_EVENT_CLASS_PREPARE};
  for (size_t i = 0; i < sizeof events / sizeof *events; i++) {
    (*jvmti)->SetEventNotificationMode(jvmti, JVMTI_ENABLE, events[i], NULL);
  }
  return JNI_OK;
}
