// The functions of libcurl that kheat-post links. The linker takes only their names from here.
void curl_easy_cleanup(void) {}
void curl_easy_getinfo(void) {}
void curl_easy_init(void) {}
void curl_easy_perform(void) {}
void curl_easy_setopt(void) {}
void curl_easy_strerror(void) {}
void curl_easy_option_by_id(void) {}
void curl_slist_append(void) {}
void curl_slist_free_all(void) {}
void curl_version_info(void) {}
