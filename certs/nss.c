// SPDX-License-Identifier: BSD-3-Clause
// Has NSS write a database of trusted certificates, as `certutil -N` and `certutil -A` would.
#include <cert.h>
#include <certdb.h>
#include <nss.h>
#include <pk11pub.h>
#include <prerror.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/os/library.h"
#include "certs/anchors.h"

static void *nss;
static struct error load_failure;

void anchors_load_nss(void)
{
    nss = library_open("libnss3.so", &load_failure);
}

static bool import(PK11SlotInfo *slot, const struct anchor *anchor, size_t index)
{
    CERTCertDBHandle *database = LIBRARY_CALL(nss, CERT_GetDefaultCertDB)();
    SECItem der = {siDERCertBuffer, anchor->der, (unsigned)anchor->size};
    CERTCertificate *certificate =
        LIBRARY_CALL(nss, CERT_NewTempCertificate)(database, &der, NULL, PR_FALSE, PR_TRUE);
    CERTCertTrust trust = {.sslFlags = CERTDB_VALID_CA | CERTDB_TRUSTED_CA};
    char name[32];

    if (!certificate)
        return false;
    snprintf(name, sizeof(name), "ca-%zu", index + 1);
    bool imported =
        LIBRARY_CALL(nss, PK11_ImportCert)(slot, certificate, CK_INVALID_HANDLE, name, PR_FALSE) ==
            SECSuccess &&
        LIBRARY_CALL(nss, CERT_ChangeCertTrust)(database, certificate, &trust) == SECSuccess;

    LIBRARY_CALL(nss, CERT_DestroyCertificate)(certificate);
    return imported;
}

bool anchors_write_nss(const struct anchors *anchors, const char *folder, struct error *error)
{
    if (!nss)
        return fail(error, "cannot make an NSS database in %s: %s", folder, load_failure.text);
    char *location = must_format("sql:%s", folder);
    bool open = LIBRARY_CALL(nss, NSS_Initialize)(location, "", "", SECMOD_DB,
                                                  NSS_INIT_NOROOTINIT) == SECSuccess;
    PK11SlotInfo *slot = open ? LIBRARY_CALL(nss, PK11_GetInternalKeySlot)() : NULL;
    bool written = slot && LIBRARY_CALL(nss, PK11_InitPin)(slot, NULL, "") == SECSuccess;

    for (size_t i = 0; written && i < anchors->count; i++)
        written = import(slot, &anchors->items[i], i);
    if (!written)
        fail(error, "cannot make an NSS database in %s: NSS error %d", folder,
             LIBRARY_CALL(nss, PR_GetError)());
    if (slot)
        LIBRARY_CALL(nss, PK11_FreeSlot)(slot);
    if (open)
        LIBRARY_CALL(nss, NSS_Shutdown)();
    free(location);
    return written;
}
